// Finds the route of a request and describes its limits, for `penstock explain`.
#include "daemon/policy/explanation.h"

#include <fmt/core.h>

#include "daemon/policy/params.h"
#include "daemon/policy/route_tree.h"

namespace penstock {

Match match_form(const Policy &policy, const shared::policy &block, const NormalForm &form, bool wants_stream) {
    shared::normal_form filled{};
    fill_normal_form(filled, form, wants_stream);
    const int index = shared::match_route(&block, &filled);
    if (index == shared::NO_ROUTE) return {.form = form};

    const RouteRule rule = rules_of(policy).at(index);
    Match match{.form = form, .route = rule.route, .pattern = rule.pattern};
    for (std::size_t i = 0; i < rule.pattern->segments.size(); i++) {
        const Segment &segment = rule.pattern->segments[i];
        if (segment.kind != Segment::Kind::any || segment.text.empty()) continue;
        match.captures.emplace_back(segment.text, form.path.substr(filled.segments[i].at, filled.segments[i].length));
    }
    return match;
}

std::string describe(const Limit &limit) {
    std::string text = (limit.per.empty() ? "" : "per ") + limit.per_text() + ", " + describe(limit.params);
    if (limit.kind() == shared::LIMIT_BATTERY) {
        text += fmt::format(" below {}% until {}%", limit.battery.minimum, limit.battery.resume);
    }
    if (limit.counts_connections) text += ", counts connections";
    if (limit.action == shared::ACTION_FLAG) text += ", only flags";
    if (limit.action == shared::ACTION_DROP) text += ", drops";
    std::string refunded;
    for (const __u16 status : limit.refund_on.statuses) {
        if (status) refunded += fmt::format(" {}", status);
    }
    for (int hundreds = 2; hundreds <= 5; hundreds++) {
        if (limit.refund_on.classes >> hundreds & 1) refunded += fmt::format(" {}xx", hundreds);
    }
    return refunded.empty() ? text : text + ", refunds on" + refunded;
}

} // namespace penstock
