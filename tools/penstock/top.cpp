// penstock top.
#include <fmt/core.h>

#include <iostream>

#include <nlohmann/json.hpp>

#include "tools/penstock/command.h"
#include "tools/penstock/remote.h"
#include "tools/penstock/screen.h"

namespace penstock {
namespace {

using nlohmann::json;
using namespace std::chrono_literals;

constexpr int heading_line = 3;
constexpr int printed_rows = 20, printed_columns = 100;
constexpr int limit_width = 18, numbers_width = 41, narrowest_key = 12, widest_key = 64;
constexpr int pause_per_scan_time = 20; // so that reading a large table takes a twentieth of one core

json ask(const Arguments &arguments, int rows) { return Remote(arguments.instance, "top", {{"rows", rows}}).result(); }

// One screenful: the daemon's latest report, with rates worked out from the report before it.
class Frame {
public:
    Frame(const json &now, const json &before)
        : now_(now), before_(before),
          seconds_(before.is_null() ? 0 : now.at("seconds").get<double>() - before.at("seconds").get<double>()) {}

    std::vector<std::string> lines(const std::string &instance, int columns) const {
        const int key_width = std::clamp(columns - limit_width - numbers_width - 2, narrowest_key, widest_key);
        const auto line = [&](const auto &limit, const auto &key, const auto &...numbers) {
            return fmt::format("{:<{}.{}} {:<{}.{}}", limit, limit_width, limit_width, key, key_width, key_width) +
                   fmt::format("{:>11}{:>11}{:>10}  {:<7}", numbers...);
        };
        std::vector<std::string> lines = {fmt::format("Penstock {}, {}. Buckets in use: {}", instance,
                                                      now_.at("observing") ? "observing" : "enforcing",
                                                      now_.at("buckets").dump()),
                                          totals(), "", line("LIMIT", "KEY", "USED", "CAPACITY", "RATE/S", "OVER")};
        for (const json &row : now_.at("keys")) {
            const auto capacity = row.at("capacity").get<std::uint32_t>();
            lines.push_back(line(row.value("limit", ""), row.value("key", ""), capacity - row.value("remaining", 0U),
                                 capacity, rate(row), row.at("over").is_null() ? "" : row.value("over", "")));
        }
        if (now_.at("keys").empty()) lines.emplace_back("No key has been charged lately.");
        return lines;
    }

private:
    std::string totals() const {
        std::string text;
        for (const char *result : {"allowed", "refused", "flagged", "dropped"}) {
            const auto count = now_.at("requests").at(result).get<std::uint64_t>();
            text += fmt::format("{} {}", result, count);
            const std::uint64_t earlier = seconds_ > 0 ? before_.at("requests").value(result, count) : count;
            if (count > earlier) text += fmt::format(" ({:.0f}/s)", static_cast<double>(count - earlier) / seconds_);
            text += "   ";
        }
        return text;
    }

    // The request rate is the refill rate plus the fall in the balance. A bucket that may have been full between the
    // reports gained less than its whole refill, so the result is then an upper bound, shown with "<".
    std::string rate(const json &row) const {
        if (seconds_ <= 0 || !row.contains("refill")) return "-";
        for (const json &earlier : before_.at("keys")) {
            if (earlier.at("key") != row.at("key") || earlier.at("limit") != row.at("limit")) continue;
            const double refill = row.at("refill"), used = row.at("used"), was_used = earlier.at("used");
            const double rate = std::max(0.0, refill + (used - was_used) / seconds_);
            return fmt::format("{}{:.{}f}", was_used < refill * seconds_ ? "<" : "", rate, rate < 100 ? 1 : 0);
        }
        return "-";
    }

    const json &now_, &before_;
    double seconds_;
};

void follow(const Arguments &arguments) {
    Screen screen;
    json before;
    for (bool goes_on = true; goes_on;) {
        const auto began = std::chrono::steady_clock::now();
        json now = ask(arguments, std::max(screen.rows() - heading_line - 1, 1));
        const auto took = std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - began);
        std::vector<std::string> lines = Frame(now, before).lines(arguments.instance, screen.columns());
        lines.front() += ". Press q to quit.";
        screen.draw(lines, heading_line);
        before = std::move(now);
        goes_on = screen.pause(std::max<std::chrono::milliseconds>(1s, took * pause_per_scan_time));
    }
}

void top(const Arguments &arguments) {
    if (arguments.has("--json")) {
        std::cout << ask(arguments, printed_rows).at("keys").dump(2) << '\n';
    } else if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) {
        follow(arguments);
    } else {
        for (const auto &line : Frame(ask(arguments, printed_rows), {}).lines(arguments.instance, printed_columns)) {
            std::cout << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
        }
    }
}

const CommandTable table{
    {.name = "top", .summary = "Show a live table of the busiest keys", .parameters = {json_flag}, .run = top}};

} // namespace
} // namespace penstock
