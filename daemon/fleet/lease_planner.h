// Decides what one host asks of Redis and when. It has no socket and no clock, so a simulation can drive it.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/balances/keys.h"
#include "daemon/fleet/lease_messages.h"

namespace penstock {

// Pass each list from requests() to apply_grants() before asking for the next. Times are of any steady clock.
// Belongs to the `fleet-leases` thread.
class LeasePlanner {
public:
    using RunOrder = std::function<void(shared::lease_order &)>;

    explicit LeasePlanner(RunOrder run_order) : run_order_(std::move(run_order)) {}

    void handle(const shared::lease_call &call, std::uint64_t now_us);
    void handle(const Notice &notice, std::uint64_t now_us);

    // An operator has refilled the key on this host.
    void refill(const shared::bucket_key &key, std::uint64_t now_us);
    // For a lease that the kernel may not have called about: pays its debt, and ends it when it falls idle.
    void track(const shared::bucket_key &key, std::uint64_t now_us);
    // Has the key's estimate corrected, when nothing is more urgent.
    void reconcile(const shared::bucket_key &key, std::uint64_t now_us);
    // Likewise, and tells a Redis that has lost its memory what this host knows to have been spent.
    void restore(const shared::bucket_key &key, std::uint64_t now_us);

    // The next few lease requests, the urgent ones first. Empty only if nothing is due.
    std::vector<LeaseRequest> requests(std::uint64_t now_us);
    void apply_grants(std::span<const LeaseRequest> requests, std::span<const Grant> grants, std::uint64_t sent_us,
                      std::uint64_t now_us);
    // The lease requests may or may not have reached Redis. Their debts stand and their refunds do not, so that the
    // doubt cannot make the fleet exceed a limit. The planner is of no more use afterwards.
    void abandon(std::span<const LeaseRequest> requests);
    // Gives up every spare token.
    void recall_all();
    // The requests that were waiting have been decided without a lease.
    void forget_needs();

    // Whether an HTTP request may still be waiting for a key that has not been sent.
    bool has_urgent() const { return !urgent_.empty(); }
    std::size_t backlog() const { return urgent_.size() + queued_.size(); }
    std::optional<std::uint64_t> next_due_us() const;

private:
    struct KeyState {
        LeaseRequest next;        // gathers what the next lease request will say
        std::uint32_t weight = 1; // what each token of a debt cost the estimate: see weighted()
        double demand = 0;        // tokens used lately, fading with age
        std::uint64_t demand_us = 0;
        std::uint64_t granted_us = 0;
        std::uint32_t newly_reserved = 0; // since the last cleanup
        shared::lease_step step = shared::LEASE_COLLECT;
        bool must_send = false, restores = false;
        bool holds_spare = false; // as far as Redis knows
        bool is_urgent = false, is_queued = false, awaits_cleanup = false;
    };

    struct Timer {
        std::uint64_t time_us;
        shared::bucket_key key;
    };

    KeyState &open(const shared::bucket_key &key, std::uint64_t now_us);
    void mark_urgent(KeyState &state);
    void queue(KeyState &state);
    std::optional<LeaseRequest> request_for(const shared::bucket_key &key, std::uint64_t now_us);
    shared::lease_order collect(KeyState &state, std::uint64_t now_us);
    static LeaseRequest compose(KeyState &state, const shared::lease_order &collected);

    RunOrder run_order_;
    std::unordered_map<shared::bucket_key, KeyState, KeyHash, KeyEqual> keys_;
    std::deque<shared::bucket_key> urgent_, queued_;
    std::deque<Timer> cleanups_;
};

} // namespace penstock
