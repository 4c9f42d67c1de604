// penstock battery set and list.
#include <iostream>

#include <nlohmann/json.hpp>

#include "daemon/state/battery_report.h"
#include "tools/penstock/output.h"
#include "tools/penstock/remote.h"

namespace penstock {
namespace {

using nlohmann::json;

json request_for(const Arguments &arguments) {
    const bool from_input = arguments.get("DEVICE") == "-";
    if (from_input == arguments.has("PERCENT"))
        throw UsageError("give DEVICE and PERCENT, or - to read them from stdin");
    if (from_input) return json::object();
    const double percent = or_usage_error([&] {
        check_device_name(arguments.get("DEVICE"));
        return parse_percent(arguments.get("PERCENT"));
    });
    return {{"device", arguments.get("DEVICE")}, {"percent", percent}};
}

void set_levels(const Arguments &arguments) {
    const json request = request_for(arguments);
    Remote remote(arguments.instance, "battery set", request);
    if (request.empty()) remote.pass_stdin();

    bool any_bad = false;
    remote.for_each([&](const json &item) {
        if (item.contains("problem")) {
            std::cerr << "penstock: line " + cell_text(item.at("line")) + ": " + cell_text(item.at("problem")) + '\n';
            any_bad = true;
            return;
        }
        std::cout << "applied " << counted(item.at("applied"), "report") << '\n';
        if (!item.at("guarded")) warn("levels have no effect until a limit has min_battery");
    });
    if (any_bad) throw AlreadyReported();
}

void list_levels(const Arguments &arguments) {
    print_list(arguments, "battery list", json::object(), {"device", "percent", "reported", "low"},
               "no battery reports");
}

const CommandTable table{
    {.name = "battery", .summary = "Report and list devices' battery levels"},
    {.name = "battery set",
     .summary = "Report one device's level, or many from stdin",
     .parameters = {{"DEVICE", "As in the API's paths; - reads DEVICE PERCENT lines until the input ends",
                     Takes::required_value},
                    {"PERCENT", "From 0 to 100"}},
     .run = set_levels},
    {.name = "battery list",
     .summary = "List each device's last report",
     .parameters = {json_flag},
     .run = list_levels},
};

} // namespace
} // namespace penstock
