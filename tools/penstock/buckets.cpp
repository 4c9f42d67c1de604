// penstock buckets and penstock reset.
#include <nlohmann/json.hpp>

#include "tools/penstock/output.h"

namespace penstock {
namespace {

int list(const Arguments &arguments) {
    nlohmann::json request = nlohmann::json::object();
    if (arguments.has("--limit")) request["limit"] = arguments.get("--limit");
    if (arguments.has("--key")) request["key"] = arguments.get("--key");
    return print_list(arguments, "buckets", request, {"limit", "key", "capacity", "remaining", "reset"},
                      "no buckets; a key that has none has its whole allowance");
}

int reset(const Arguments &arguments) {
    return print_answer(arguments, "reset", {{"limit", arguments.get("LIMIT")}, {"key", arguments.get("KEY")}});
}

const CommandEntry buckets_command({
    .name = "buckets",
    .summary = "Show balances, without charging them",
    .parameters = {{"--limit", "Only this limit's"}, {"--key", "Only this key's"}, json_flag},
    .run = list,
});

const CommandEntry reset_command({
    .name = "reset",
    .summary = "Refill one bucket",
    .parameters = {{"LIMIT", "The limit's name", Takes::required_value},
                   {"KEY", "The key, as `penstock buckets` shows it", Takes::required_value}},
    .run = reset,
});

} // namespace
} // namespace penstock
