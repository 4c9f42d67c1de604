// Decides what one host asks of Redis and when.
#include "daemon/fleet/lease_book.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace penstock {
namespace {

// Redis serves nobody else while it works on a list, so lists are short.
constexpr std::size_t bids_max = 64;

constexpr std::uint64_t tidying_interval_us = 200000;
// A request that has not come for its reserved token in this time is not coming.
constexpr std::uint64_t reservation_us = 100000;
// A lease that is in use is renewed at this age, which leaves a round of tidying and a trip before it expires.
constexpr std::uint64_t renewal_age_us = lease_life_us - 2 * tidying_interval_us;

constexpr double demand_memory_us = 250000;
// Below this demand (some 16 requests a second), spare tokens would mostly be handed back unused.
constexpr double busy_demand = 4;
constexpr double spare_per_demand = 3;

// An exhausted bucket with a fast refill is left alone this long, so that its tokens are fetched many at a time.
constexpr std::uint64_t gathering_us = 30000;

std::uint64_t pause_when_exhausted_us(const shared::figures &figures) {
    const std::uint64_t pause_us = std::min<std::uint64_t>(gathering_us, figures.period_us / 4);
    return pause_us - std::min<std::uint64_t>(pause_us, figures.token_units / figures.refill_units);
}

// Reserved tokens were counted as spent, so those that nobody came for are refunds.
std::int64_t net_debt(const shared::lease_order &collected) { return collected.lease.owed - collected.lease.reserved; }

} // namespace

LeaseBook::Account &LeaseBook::open(const shared::bucket_key &key, std::uint64_t now_us) {
    Account &account = accounts_[key];
    account.next.key = key;
    if (!std::exchange(account.awaits_tidying, true)) tidying_.push_back({now_us + tidying_interval_us, key});
    return account;
}

void LeaseBook::press(Account &account) {
    if (!std::exchange(account.is_pressing, true)) pressing_.push_back(account.next.key);
}

void LeaseBook::queue(Account &account) {
    if (!std::exchange(account.is_routine, true)) routine_.push_back(account.next.key);
}

void LeaseBook::hear(const shared::lease_call &call, std::uint64_t now_us) {
    Account &account = open(call.key, now_us);
    // A debt can wait for the round of tidying, but another host may be refusing for want of a refund.
    if (call.reason != shared::CALL_DEBT) press(account);
    if (call.reason == shared::CALL_REFUND) return;

    account.next.figures = call.figures;
    account.next.figures_age_us = call.figures_age_us;
    account.next.imposes_figures = true;
    account.must_bid = true;
    if (call.reason != shared::CALL_NEED) return;

    if (!account.next.need || call.cost < account.next.least_cost) account.next.least_cost = call.cost;
    account.next.need += call.cost;
}

void LeaseBook::hear(const Notice &notice, std::uint64_t now_us) {
    if (notice.kind != Notice::Kind::recalled) {
        shared::lease_order order{.key = notice.key, .step = shared::LEASE_FREE};
        order.balance.spent = notice.kind == Notice::Kind::freed ? notice.tokens : std::numeric_limits<__u64>::max();
        carry_out_(order);
    }
    if (notice.kind != Notice::Kind::freed && accounts_.contains(notice.key)) {
        Account &account = open(notice.key, now_us);
        account.step = shared::LEASE_RECALL;
        press(account);
    }
}

void LeaseBook::refill(const shared::bucket_key &key, std::uint64_t now_us) {
    Account &account = open(key, now_us);
    account.next.refills = account.must_bid = true;
    account.step = shared::LEASE_RECALL;
    press(account);
}

void LeaseBook::adopt(const shared::bucket_key &key, std::uint64_t now_us) { queue(open(key, now_us)); }

void LeaseBook::reconcile(const shared::bucket_key &key, std::uint64_t now_us) {
    Account &account = open(key, now_us);
    account.must_bid = true;
    queue(account);
}

void LeaseBook::restore(const shared::bucket_key &key, std::uint64_t now_us) {
    Account &account = open(key, now_us);
    account.restores = true;
    account.step = shared::LEASE_RECALL;
    reconcile(key, now_us);
}

std::vector<Bid> LeaseBook::bids(std::uint64_t now_us) {
    for (; !tidying_.empty() && tidying_.front().time_us <= now_us; tidying_.pop_front()) {
        Account &account = accounts_.at(tidying_.front().key);
        account.awaits_tidying = false;
        account.step = std::max(account.step, shared::LEASE_TIDY);
        queue(account);
    }

    std::vector<Bid> bids;
    while (bids.size() < bids_max && backlog()) {
        const bool is_pressing = is_pressed();
        std::deque<shared::bucket_key> &line = is_pressing ? pressing_ : routine_;
        const shared::bucket_key key = line.front();
        // A key that stands in both lines must have its answer before it is looked at again.
        if (std::ranges::any_of(bids, [&](const Bid &bid) { return shared::same_key(&bid.key, &key); })) break;
        line.pop_front();
        Account &account = accounts_.at(key);
        (is_pressing ? account.is_pressing : account.is_routine) = false;
        if (const std::optional<Bid> bid = bid_for(key, now_us)) bids.push_back(*bid);
    }
    return bids;
}

shared::lease_order LeaseBook::collect(Account &account, std::uint64_t now_us) {
    shared::lease_order order{.key = account.next.key, .step = std::exchange(account.step, shared::LEASE_COLLECT)};
    if (now_us < account.granted_us + reservation_us) order.reserved = account.newly_reserved;
    if (order.step == shared::LEASE_TIDY) account.newly_reserved = 0;
    carry_out_(order);

    if (order.lease.owed > 0) account.weight = std::max(order.lease.weight, 1U);
    const auto age_us = static_cast<double>(now_us - std::exchange(account.demand_us, now_us));
    account.demand = account.demand * std::exp(-age_us / demand_memory_us) + order.lease.used;
    return order;
}

std::optional<Bid> LeaseBook::bid_for(const shared::bucket_key &key, std::uint64_t now_us) {
    Account &account = accounts_.at(key);
    const shared::lease_order collected = collect(account, now_us);
    const bool lease_has_ended = !collected.spare && (account.is_lent || collected.lease.spare);
    const bool is_old = collected.spare && now_us >= account.granted_us + renewal_age_us;

    if (account.must_bid || net_debt(collected) || lease_has_ended || is_old) {
        Bid bid = compose(account, collected);
        if ((bid.imposes_figures || is_old) && collected.step != shared::LEASE_RECALL &&
            account.demand >= busy_demand) {
            bid.want = static_cast<std::uint64_t>(account.demand * spare_per_demand);
        }
        open(key, now_us);
        if (bid.figures.capacity || bid.refills) return bid;
        account.is_lent = false;
    } else if (collected.spare || collected.reserved || account.demand >= busy_demand / 2 ||
               collected.step == shared::LEASE_COLLECT) {
        open(key, now_us);
    } else if (!account.awaits_tidying && !account.is_pressing && !account.is_routine) {
        accounts_.erase(key);
    }
    return std::nullopt;
}

Bid LeaseBook::compose(Account &account, const shared::lease_order &collected) {
    Bid bid = std::exchange(account.next, Bid{.key = account.next.key, .figures = account.next.figures});
    const std::int64_t owed = net_debt(collected);
    const bool restores = std::exchange(account.restores, false);
    account.must_bid = false;
    bid.kept = collected.spare;
    bid.returned = collected.lease.spare;
    bid.refunded = std::max<std::int64_t>(-owed, 0);

    const shared::figures &figures = collected.figures;
    if (!figures.capacity) return bid;
    if (!bid.imposes_figures) bid.figures = figures;
    bid.window_left_us = collected.balance.time_us;

    // What was borrowed long ago has been made good by the refill, or belongs to a window that has ended.
    const std::uint64_t spent = to_millionths(collected.balance.spent, figures);
    bid.debt =
        std::min<std::uint64_t>(std::max<std::int64_t>(owed, 0), shared::divide_up(spent, millionths * account.weight));
    if (restores) bid.restored_millionths = spent - std::min(spent, bid.debt * account.weight * millionths);
    return bid;
}

void LeaseBook::settle(std::span<const Bid> bids, std::span<const Grant> grants, std::uint64_t sent_us,
                       std::uint64_t now_us) {
    for (std::size_t i = 0; i < bids.size(); i++) {
        const Bid &bid = bids[i];
        const Grant &grant = grants[i];
        Account &account = accounts_.at(bid.key);
        account.is_lent = bid.kept + grant.spare > 0;
        account.granted_us = now_us;
        account.newly_reserved += grant.reserved;
        if (!bid.figures.capacity) continue;

        shared::lease_order order{.key = bid.key, .step = shared::LEASE_GRANT, .figures = bid.figures};
        order.balance.spent = to_units(grant.spent_millionths, bid.figures);
        std::uint64_t life_us = lease_life_us;
        if (bid.figures.kind == shared::LIMIT_QUOTA) {
            order.balance.time_us = grant.window_left_us;
            life_us = std::min(life_us, grant.window_left_us);
        } else if (grant.is_exhausted) {
            order.balance.time_us = pause_when_exhausted_us(bid.figures);
        }
        order.lease.expires_us = life_us - std::min(life_us, now_us - sent_us);
        order.lease.reserved = grant.reserved;
        order.lease.spare = grant.spare;
        if (!grant.is_exhausted) order.lease.low_water = (bid.kept + grant.spare) / 4;
        carry_out_(order);
    }
}

void LeaseBook::abandon(std::span<const Bid> bids) {
    for (const Bid &bid : bids) {
        if (!bid.debt) continue;
        shared::lease_order order{.key = bid.key, .step = shared::LEASE_OWE};
        order.lease.owed = static_cast<std::int64_t>(bid.debt);
        order.lease.weight = accounts_.at(bid.key).weight;
        carry_out_(order);
    }
}

void LeaseBook::recall_all() {
    for (auto &[key, account] : accounts_) {
        account.step = shared::LEASE_RECALL;
        queue(account);
    }
}

void LeaseBook::forget_needs() {
    for (const shared::bucket_key &key : pressing_) accounts_.at(key).next.need = 0;
}

std::optional<std::uint64_t> LeaseBook::next_due_us() const {
    if (backlog()) return 0;
    if (tidying_.empty()) return std::nullopt;
    return tidying_.front().time_us;
}

} // namespace penstock
