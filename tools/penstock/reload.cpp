// penstock reload and penstock mode.
#include <iostream>

#include <nlohmann/json.hpp>

#include "daemon/support/printable.h"
#include "tools/penstock/command.h"
#include "tools/penstock/remote.h"

namespace penstock {
namespace {

int reload(const Arguments &arguments) {
    const auto result = Remote(arguments.instance, "reload", nlohmann::json::object()).result();
    for (const std::string warning : result.at("warnings")) std::cerr << "warning: " << printable(warning) << '\n';
    std::cout << "Reloaded " << printable(result.at("file").get<std::string>()) << ".\n";
    return 0;
}

int set_mode(const Arguments &arguments) {
    const std::string &mode = arguments.get("MODE");
    if (mode != "observe" && mode != "enforce") throw UsageError("the mode is observe or enforce, not " + mode);
    Remote(arguments.instance, "mode", {{"mode", mode}}).result();
    std::cout << "The mode is now " << mode << ".\n";
    return 0;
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
