// Builds a prefix tree of the routes' patterns, with a node for each segment.
#pragma once

#include "daemon/policy/policy.h"

namespace penstock {

// One pattern of one route.
struct RouteRule {
    const Route *route;
    const Pattern *pattern;
    std::uint64_t methods; // a bit for each method that it matches

    // Of two rules with the same path, the lower rank applies.
    int rank() const { return (pattern->methods ? 0 : 2) + (route->streams_only ? 0 : 1); }
};

// In the order of shared::policy's routes.
std::vector<RouteRule> rules_of(const Policy &policy);

struct RouteNode {
    using Index = std::uint32_t;
    static constexpr Index none = 0; // the root's index, which is never a child's

    std::map<std::string_view, Index> literals;
    Index any = none, rest = none;
    bool is_rest = false;
    std::vector<std::size_t> rules;  // the rules that end here, sorted by rank
    std::uint64_t methods_below = 0; // of every rule that ends here or further on
    unsigned line = 1;               // of the first such rule
};

// The root comes first. Throws PolicyError for a tie.
std::vector<RouteNode> build_route_tree(const Policy &policy, const std::vector<RouteRule> &rules);

} // namespace penstock
