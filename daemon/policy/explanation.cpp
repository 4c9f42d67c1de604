// What a request would meet under a policy.
#include "daemon/policy/explanation.h"

#include <fmt/format.h>

#include "daemon/policy/params.h"
#include "daemon/policy/route_tree.h"

namespace penstock {
namespace {

std::vector<std::string> refunded_statuses(const shared::refund_rule &rule) {
    std::vector<std::string> statuses;
    for (const __u16 status : rule.statuses) {
        if (status) statuses.push_back(std::to_string(status));
    }
    for (int hundreds = 2; hundreds <= 5; hundreds++) {
        if (rule.classes >> hundreds & 1) statuses.push_back(std::to_string(hundreds) + "xx");
    }
    return statuses;
}

} // namespace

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
    if (const auto statuses = refunded_statuses(limit.refund_on); !statuses.empty()) {
        text += fmt::format(", refunds on {}", fmt::join(statuses, " "));
    }
    return text;
}

} // namespace penstock
