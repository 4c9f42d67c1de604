// Turns a policy, and what was changed while running, into what the kernel reads.
#pragma once

#include <memory>
#include <set>

#include "daemon/policy/policy.h"

namespace penstock {

struct Override {
    std::string limit;
    std::string org; // empty for everyone
    shared::params params{};
};

// Overrides and assignments that no longer fit the policy (the limit or plan is gone, or of another kind) are ignored.
struct LiveState {
    std::vector<Override> overrides;
    std::map<std::string, std::string> plans; // by organisation
    std::set<std::string> hosts_down;         // of HomeHost::url
};

struct SpecialParams {
    shared::special_key key;
    shared::params params;
};

// ActivePolicy::publish() fills in the generation numbers, each limit's stats_index and changed_us, and params.id.
struct CompiledPolicy {
    std::unique_ptr<shared::policy> block;
    std::vector<SpecialParams> special_params;
};

// Half of the `special_params` map, which holds two generations during a switch.
constexpr std::size_t special_params_max = 1U << 18;

// Throws PolicyError only if the live state needs more than special_params_max.
CompiledPolicy compile(const Policy &policy, const LiveState &live = {});

// Throws std::invalid_argument, with the remedy, unless the override can apply under the policy.
void check_override(const Policy &policy, const Override &change);

} // namespace penstock
