// A battery report as people and programs write it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace penstock {

struct BatteryReport {
    std::string device; // as it stands in a key
    double percent = 0;
};

// Both throw std::invalid_argument, reading "cause; remedy".
BatteryReport parse_battery_report(std::string_view device, std::string_view percent);

// "DEVICE PERCENT", apart by blanks, a comma or a semicolon. Nothing for a comment or a row of empty cells.
std::optional<BatteryReport> parse_battery_line(std::string_view line);

} // namespace penstock
