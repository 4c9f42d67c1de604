// penstock check.
#include <iostream>

#include "daemon/policy/policy.h"
#include "daemon/support/printable.h"
#include "tools/penstock/command.h"

namespace penstock {
namespace {

std::string counted(std::size_t count, const std::string &noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

int check(const Arguments &arguments) {
    const Policy policy = load_policy(arguments.get("FILE"));
    for (const std::string &warning : policy.warnings) std::cerr << "warning: " << warning << '\n';
    std::cout << printable(policy.file.string()) << " is valid: " << counted(policy.limits.size(), "limit") << ", "
              << counted(policy.routes.size(), "route") << ".\n";
    return 0;
}

const CommandEntry check_command({
    .name = "check",
    .summary = "Validate a policy file, without root or a daemon",
    .parameters = {{"FILE", "The policy file", Takes::required_value}},
    .run = check,
});

} // namespace
} // namespace penstock
