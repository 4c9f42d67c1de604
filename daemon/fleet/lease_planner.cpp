// Decides what one host asks of Redis and when.
#include "daemon/fleet/lease_planner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace penstock {
namespace {

// Redis serves nobody else while it works on a list, so lists are short.
constexpr std::size_t requests_max = 64;

constexpr std::uint64_t cleanup_interval_us = 200000;
// A request that has not come for its reserved token in this time is not coming.
constexpr std::uint64_t reservation_us = 100000;
// A lease that is in use is renewed at this age, which leaves time for a cleanup and a round trip before it expires.
constexpr std::uint64_t renewal_age_us = lease_life_us - 2 * cleanup_interval_us;

constexpr double demand_memory_us = 250000;
// Below this demand (some 16 requests a second), spare tokens would mostly be handed back unused.
constexpr double busy_demand = 4;
constexpr double spare_per_demand = 3;

// An exhausted bucket with a fast refill is left alone this long, so that its tokens are fetched many at a time.
constexpr std::uint64_t batching_us = 30000;

std::uint64_t pause_when_exhausted_us(const shared::params &params) {
    const std::uint64_t pause_us = std::min<std::uint64_t>(batching_us, params.period_us / 4);
    return pause_us - std::min<std::uint64_t>(pause_us, params.token_units / params.refill_units);
}

// Reserved tokens were counted as spent, so those that nobody came for are refunds.
std::int64_t net_debt(const shared::lease_order &collected) { return collected.lease.owed - collected.lease.reserved; }

} // namespace

LeasePlanner::KeyState &LeasePlanner::open(const shared::bucket_key &key, std::uint64_t now_us) {
    KeyState &state = keys_[key];
    state.next.key = key;
    if (!std::exchange(state.awaits_cleanup, true)) cleanups_.push_back({now_us + cleanup_interval_us, key});
    return state;
}

void LeasePlanner::mark_urgent(KeyState &state) {
    if (!std::exchange(state.is_urgent, true)) urgent_.push_back(state.next.key);
}

void LeasePlanner::queue(KeyState &state) {
    if (!std::exchange(state.is_queued, true)) queued_.push_back(state.next.key);
}

void LeasePlanner::handle(const shared::lease_call &call, std::uint64_t now_us) {
    KeyState &state = open(call.key, now_us);
    // A debt can wait for the next cleanup, but another host may be refusing for want of a refund.
    if (call.reason != shared::CALL_DEBT) mark_urgent(state);
    if (call.reason == shared::CALL_REFUND) return;

    state.next.params = call.params;
    state.next.params_age_us = call.params_age_us;
    state.next.imposes_params = true;
    state.must_send = true;
    if (call.reason != shared::CALL_NEED) return;

    if (!state.next.need || call.cost < state.next.least_cost) state.next.least_cost = call.cost;
    state.next.need += call.cost;
}

void LeasePlanner::handle(const Notice &notice, std::uint64_t now_us) {
    if (notice.kind != Notice::Kind::recalled) {
        shared::lease_order order{.key = notice.key, .step = shared::LEASE_FREE};
        order.balance.spent = notice.kind == Notice::Kind::freed ? notice.tokens : std::numeric_limits<__u64>::max();
        run_order_(order);
    }
    if (notice.kind != Notice::Kind::freed && keys_.contains(notice.key)) {
        KeyState &state = open(notice.key, now_us);
        state.step = shared::LEASE_RECALL;
        mark_urgent(state);
    }
}

void LeasePlanner::refill(const shared::bucket_key &key, std::uint64_t now_us) {
    KeyState &state = open(key, now_us);
    state.next.refills = state.must_send = true;
    state.step = shared::LEASE_RECALL;
    mark_urgent(state);
}

void LeasePlanner::track(const shared::bucket_key &key, std::uint64_t now_us) { queue(open(key, now_us)); }

void LeasePlanner::reconcile(const shared::bucket_key &key, std::uint64_t now_us) {
    KeyState &state = open(key, now_us);
    state.must_send = true;
    queue(state);
}

void LeasePlanner::restore(const shared::bucket_key &key, std::uint64_t now_us) {
    KeyState &state = open(key, now_us);
    state.restores = true;
    state.step = shared::LEASE_RECALL;
    reconcile(key, now_us);
}

std::vector<LeaseRequest> LeasePlanner::requests(std::uint64_t now_us) {
    for (; !cleanups_.empty() && cleanups_.front().time_us <= now_us; cleanups_.pop_front()) {
        KeyState &state = keys_.at(cleanups_.front().key);
        state.awaits_cleanup = false;
        state.step = std::max(state.step, shared::LEASE_TIDY);
        queue(state);
    }

    std::vector<LeaseRequest> requests;
    while (requests.size() < requests_max && backlog()) {
        const bool is_urgent = has_urgent();
        std::deque<shared::bucket_key> &waiting_keys = is_urgent ? urgent_ : queued_;
        const shared::bucket_key key = waiting_keys.front();
        // A key can be in both queues, and must have Redis's answer before it is looked at again.
        if (std::ranges::any_of(requests,
                                [&](const LeaseRequest &request) { return shared::same_key(&request.key, &key); }))
            break;
        waiting_keys.pop_front();
        KeyState &state = keys_.at(key);
        (is_urgent ? state.is_urgent : state.is_queued) = false;
        if (const std::optional<LeaseRequest> request = request_for(key, now_us)) requests.push_back(*request);
    }
    return requests;
}

shared::lease_order LeasePlanner::collect(KeyState &state, std::uint64_t now_us) {
    shared::lease_order order{.key = state.next.key, .step = std::exchange(state.step, shared::LEASE_COLLECT)};
    if (now_us < state.granted_us + reservation_us) order.reserved = state.newly_reserved;
    if (order.step == shared::LEASE_TIDY) state.newly_reserved = 0;
    run_order_(order);

    if (order.lease.owed > 0) state.weight = std::max(order.lease.weight, 1U);
    const auto age_us = static_cast<double>(now_us - std::exchange(state.demand_us, now_us));
    state.demand = state.demand * std::exp(-age_us / demand_memory_us) + order.lease.used;
    return order;
}

std::optional<LeaseRequest> LeasePlanner::request_for(const shared::bucket_key &key, std::uint64_t now_us) {
    KeyState &state = keys_.at(key);
    const shared::lease_order collected = collect(state, now_us);
    const bool lease_has_ended = !collected.spare && (state.holds_spare || collected.lease.spare);
    const bool is_old = collected.spare && now_us >= state.granted_us + renewal_age_us;

    if (state.must_send || net_debt(collected) || lease_has_ended || is_old) {
        LeaseRequest request = compose(state, collected);
        if ((request.imposes_params || is_old) && collected.step != shared::LEASE_RECALL &&
            state.demand >= busy_demand) {
            request.want = static_cast<std::uint64_t>(state.demand * spare_per_demand);
        }
        open(key, now_us);
        if (request.params.capacity || request.refills) return request;
        state.holds_spare = false;
    } else if (collected.spare || collected.reserved || state.demand >= busy_demand / 2 ||
               collected.step == shared::LEASE_COLLECT) {
        open(key, now_us);
    } else if (!state.awaits_cleanup && !state.is_urgent && !state.is_queued) {
        keys_.erase(key);
    }
    return std::nullopt;
}

LeaseRequest LeasePlanner::compose(KeyState &state, const shared::lease_order &collected) {
    LeaseRequest request = std::exchange(state.next, LeaseRequest{.key = state.next.key, .params = state.next.params});
    const std::int64_t owed = net_debt(collected);
    const bool restores = std::exchange(state.restores, false);
    state.must_send = false;
    request.kept = collected.spare;
    request.returned = collected.lease.spare;
    request.refunded = std::max<std::int64_t>(-owed, 0);

    const shared::params &params = collected.params;
    if (!params.capacity) return request;
    if (!request.imposes_params) request.params = params;
    request.window_left_us = collected.balance.time_us;

    // A debt is capped at what the estimate still shows as spent. Anything older has been made good by the refill, or
    // belongs to a window that has ended.
    const std::uint64_t spent = to_millionths(collected.balance.spent, params);
    request.debt =
        std::min<std::uint64_t>(std::max<std::int64_t>(owed, 0), shared::divide_up(spent, millionths * state.weight));
    if (restores) request.restored_millionths = spent - std::min(spent, request.debt * state.weight * millionths);
    return request;
}

void LeasePlanner::apply_grants(std::span<const LeaseRequest> requests, std::span<const Grant> grants,
                                std::uint64_t sent_us, std::uint64_t now_us) {
    for (std::size_t i = 0; i < requests.size(); i++) {
        const LeaseRequest &request = requests[i];
        const Grant &grant = grants[i];
        KeyState &state = keys_.at(request.key);
        state.holds_spare = request.kept + grant.spare > 0;
        state.granted_us = now_us;
        state.newly_reserved += grant.reserved;
        if (!request.params.capacity) continue;

        shared::lease_order order{.key = request.key, .step = shared::LEASE_GRANT, .params = request.params};
        order.balance.spent = to_units(grant.spent_millionths, request.params);
        std::uint64_t life_us = lease_life_us;
        if (shared::kind_has(request.params.kind, shared::HAS_WINDOW)) {
            order.balance.time_us = grant.window_left_us;
            life_us = std::min(life_us, grant.window_left_us);
        } else if (grant.is_exhausted) {
            order.balance.time_us = pause_when_exhausted_us(request.params);
        }
        order.lease.expires_us = life_us - std::min(life_us, now_us - sent_us);
        order.lease.reserved = grant.reserved;
        order.lease.spare = grant.spare;
        if (!grant.is_exhausted) order.lease.low_water = (request.kept + grant.spare) / 4;
        run_order_(order);
    }
}

void LeasePlanner::abandon(std::span<const LeaseRequest> requests) {
    for (const LeaseRequest &request : requests) {
        if (!request.debt) continue;
        shared::lease_order order{.key = request.key, .step = shared::LEASE_OWE};
        order.lease.owed = static_cast<std::int64_t>(request.debt);
        order.lease.weight = keys_.at(request.key).weight;
        run_order_(order);
    }
}

void LeasePlanner::recall_all() {
    for (auto &[key, state] : keys_) {
        state.step = shared::LEASE_RECALL;
        queue(state);
    }
}

void LeasePlanner::forget_needs() {
    for (const shared::bucket_key &key : urgent_) keys_.at(key).next.need = 0;
}

std::optional<std::uint64_t> LeasePlanner::next_due_us() const {
    if (backlog()) return 0;
    if (cleanups_.empty()) return std::nullopt;
    return cleanups_.front().time_us;
}

} // namespace penstock
