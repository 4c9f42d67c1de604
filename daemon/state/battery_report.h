// A battery report as people and programs write it.
#pragma once

#include <string>
#include <string_view>

#include "daemon/support/list_reader.h"

namespace penstock {

struct Policy;

struct BatteryReport {
    std::string device; // spelled as in a bucket key
    double percent = 0;
};

ListFormat battery_list_format();

// All throw std::invalid_argument, reading "cause; remedy".
void check_device_name(std::string_view device);
double parse_percent(std::string_view text);
// The policy says whether the device's name loses a suffix.
BatteryReport battery_report(std::string_view device, double percent, const Policy &policy);
BatteryReport battery_report(const ListRow &row, const Policy &policy);

} // namespace penstock
