// penstock unblock.
#include <nlohmann/json.hpp>

#include "daemon/policy/addresses.h"
#include "daemon/support/strings.h"
#include "tools/penstock/output.h"

namespace penstock {
namespace {

void unblock(const Arguments &arguments) {
    const std::string &typed = arguments.get("ADDRESS");
    const auto address = parse_subscriber(typed);
    if (!address) throw UsageError(in_quotes(typed) + " is not an address; give it as `penstock status` shows it");
    print_answer(arguments, "unblock", {{"address", address_text(*address)}});
}

const CommandTable table{
    {.name = "unblock",
     .summary = "Lift the penalty from an address",
     .parameters = {{"ADDRESS", "An IPv4 address, or an IPv6 address or /64", Takes::required_value}},
     .run = unblock}};

} // namespace
} // namespace penstock
