// Builds a prefix tree of the routes' patterns, with a node for each segment.
#include "daemon/policy/route_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/policy/names.h"

namespace penstock {
namespace {

RouteNode::Index &child_for(RouteNode &node, const Segment &segment) {
    if (segment.kind == Segment::Kind::literal) return node.literals[segment.text];
    return segment.kind == Segment::Kind::any ? node.any : node.rest;
}

// For two rules that end at the same node. A route may list the same path twice, as long as the captures are the same.
bool is_tie(const RouteRule &a, const RouteRule &b) {
    if (a.rank() != b.rank() || !(a.methods & b.methods)) return false;
    return a.route != b.route ||
           !std::ranges::equal(a.pattern->segments, b.pattern->segments, {}, &Segment::text, &Segment::text);
}

void add_rule(RouteNode &node, std::size_t index, const std::vector<RouteRule> &rules, const Policy &policy) {
    const RouteRule &rule = rules[index];
    for (const std::size_t other : node.rules) {
        if (!is_tie(rule, rules[other])) continue;
        throw PolicyError(policy.file, rule.pattern->line,
                          fmt::format(R"("{}" ties with "{}" on line {}, as neither is more specific; )"
                                      "merge them into one route, or give them different paths or methods",
                                      rule.pattern->text, rules[other].pattern->text, rules[other].pattern->line));
    }
    const auto rank_of = [&](std::size_t each) { return rules[each].rank(); };
    node.rules.insert(std::ranges::upper_bound(node.rules, rule.rank(), {}, rank_of), index);
}

} // namespace

std::vector<RouteRule> rules_of(const Policy &policy) {
    std::vector<RouteRule> rules;
    for (const Route &route : policy.routes) {
        const std::uint64_t unnamed = route.streams_only ? get_or_head : ~method_bit(shared::METHOD_PREFLIGHT);
        for (const Pattern &pattern : route.patterns) {
            rules.push_back({&route, &pattern, pattern.methods ? pattern.methods : unnamed});
        }
    }
    return rules;
}

std::vector<RouteNode> build_route_tree(const Policy &policy, const std::vector<RouteRule> &rules) {
    std::vector<RouteNode> nodes(1);
    for (std::size_t index = 0; index < rules.size(); index++) {
        const RouteRule &rule = rules[index];
        RouteNode::Index at = 0;
        nodes[at].methods_below |= rule.methods;
        for (const Segment &segment : rule.pattern->segments) {
            RouteNode::Index &child = child_for(nodes[at], segment);
            if (child == RouteNode::none) child = nodes.size();
            at = child;
            if (at == nodes.size()) {
                nodes.push_back({.is_rest = segment.kind == Segment::Kind::rest, .line = rule.pattern->line});
            }
            nodes[at].methods_below |= rule.methods;
        }
        add_rule(nodes[at], index, rules, policy);
    }
    return nodes;
}

} // namespace penstock
