// A battery report as people and programs write it.
#include "daemon/control/battery_report.h"

#include <stdexcept>

#include "daemon/policy/readings.h"
#include "daemon/support/printable.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

constexpr std::string_view separators = " \t,;";
constexpr std::size_t device_max = 1024;
constexpr std::size_t excerpt_max = 40;

std::string excerpt(std::string_view text) {
    return in_quotes(printable(text.substr(0, excerpt_max)) + (text.size() > excerpt_max ? "..." : ""));
}

std::string_view stripped(std::string_view text, std::string_view unwanted) {
    text.remove_prefix(std::min(text.find_first_not_of(unwanted), text.size()));
    return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

double parse_percent(std::string_view text) {
    std::string number(trimmed(text));
    if (number.ends_with('%')) number = trimmed(number.substr(0, number.size() - 1));
    std::ranges::replace(number, ',', '.');
    double percent = 0;
    const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), percent);
    if (error == std::errc() && end == number.data() + number.size() && percent >= 0 && percent <= 100) return percent;
    throw std::invalid_argument(excerpt(text) + " is not a battery level; give a percentage from 0 to 100");
}

} // namespace

BatteryReport parse_battery_report(std::string_view device, std::string_view percent) {
    device = trimmed(device);
    if (device.empty() || device.size() > device_max || printable(device) != device) {
        throw std::invalid_argument(excerpt(device) +
                                    " is not a device's name; give it as in the API's paths, in UTF-8");
    }
    return {normal_segment(device), parse_percent(percent)};
}

std::optional<BatteryReport> parse_battery_line(std::string_view line) {
    if (line.starts_with('#') || line.find_first_not_of(" \t,;\"") == std::string_view::npos) return std::nullopt;

    const bool quoted = line.starts_with('"');
    const std::size_t device_end = quoted ? line.find('"', 1) : line.find_first_of(separators);
    const std::string_view rest = line.substr(std::min(device_end, line.size() - quoted) + quoted);
    const std::string_view percent = stripped(rest, separators);
    if (percent.empty()) throw std::invalid_argument(excerpt(line) + " has no level; write DEVICE PERCENT");
    // "a,12,5" could be three cells.
    if (trimmed(rest).starts_with(',') && !percent.starts_with('"') && percent.find(',') != std::string_view::npos) {
        throw std::invalid_argument(excerpt(line) + " has more than two cells; write DEVICE,PERCENT");
    }
    return parse_battery_report(stripped(line.substr(0, device_end), "\""), stripped(percent, "\""));
}

} // namespace penstock
