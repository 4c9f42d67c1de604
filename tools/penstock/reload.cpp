// penstock reload and penstock mode.
#include <iostream>

#include <nlohmann/json.hpp>

#include "tools/penstock/output.h"
#include "tools/penstock/remote.h"

namespace penstock {
namespace {

int reload(const Arguments &arguments) {
    const nlohmann::json warnings = Remote(arguments.instance, "reload", nlohmann::json::object()).result();
    for (const nlohmann::json &warning : warnings) std::cerr << "warning: " << cell_text(warning) << '\n';
    std::cout << "the policy is reloaded\n";
    return 0;
}

int set_mode(const Arguments &arguments) {
    const std::string &mode = arguments.get("MODE");
    if (mode != "observe" && mode != "enforce") throw UsageError("the mode is observe or enforce, not " + mode);
    return print_answer(arguments, "mode", {{"mode", mode}});
}

const CommandEntry reload_command({
    .name = "reload",
    .summary = "Read the policy file again and apply it in one step",
    .run = reload,
});

const CommandEntry mode_command({
    .name = "mode",
    .summary = "Switch between enforcing the policy and only observing",
    .parameters = {{"MODE", "observe or enforce", Takes::required_value}},
    .run = set_mode,
});

} // namespace
} // namespace penstock
