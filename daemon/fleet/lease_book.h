// Decides what one host asks of Redis and when. It has no socket and no clock, so a simulation can drive it.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "daemon/balances/keys.h"
#include "daemon/fleet/trade.h"

namespace penstock {

// Each list of bids must be settled before the next. Times are of any steady clock.
class LeaseBook {
public:
    using CarryOut = std::function<void(shared::lease_order &)>;

    explicit LeaseBook(CarryOut carry_out) : carry_out_(std::move(carry_out)) {}

    void hear(const shared::lease_call &call, std::uint64_t now_us);
    void hear(const Notice &notice, std::uint64_t now_us);

    // An operator has refilled the key on this host.
    void refill(const shared::bucket_key &key, std::uint64_t now_us);
    // Takes over a lease of which the kernel may not have told: pays its debt, and ends it when it falls idle.
    void adopt(const shared::bucket_key &key, std::uint64_t now_us);
    // Has the key's estimate corrected, when nothing is more pressing.
    void reconcile(const shared::bucket_key &key, std::uint64_t now_us);
    // Likewise, and tells a Redis that has lost its memory what this host knows to have been spent.
    void restore(const shared::bucket_key &key, std::uint64_t now_us);

    // The next few, those for waiting requests first. Empty only if nothing is due.
    std::vector<Bid> bids(std::uint64_t now_us);
    void settle(std::span<const Bid> bids, std::span<const Grant> grants, std::uint64_t sent_us, std::uint64_t now_us);
    // The bids may or may not have reached Redis. Their debts stand and their refunds do not, so that the doubt cannot
    // make the fleet exceed a limit. The book is of no more use afterwards.
    void abandon(std::span<const Bid> bids);
    // Gives up every spare token.
    void recall_all();
    // The requests that were waiting have been decided without a lease.
    void forget_needs();

    // Whether a request may still be waiting for a bid.
    bool is_pressed() const { return !pressing_.empty(); }
    std::size_t backlog() const { return pressing_.size() + routine_.size(); }
    std::optional<std::uint64_t> next_due_us() const;

private:
    struct Account {
        Bid next; // gathers what the next bid will say
        std::uint32_t weight = 1;
        double demand = 0; // tokens used lately, fading with age
        std::uint64_t demand_us = 0;
        std::uint64_t granted_us = 0;
        std::uint32_t newly_reserved = 0; // since the last round of tidying
        shared::lease_step step = shared::LEASE_COLLECT;
        bool must_bid = false, restores = false;
        bool is_lent = false; // Redis has it down as holding spare tokens
        bool is_pressing = false, is_routine = false, awaits_tidying = false;
    };

    struct Appointment {
        std::uint64_t time_us;
        shared::bucket_key key;
    };

    Account &open(const shared::bucket_key &key, std::uint64_t now_us);
    void press(Account &account);
    void queue(Account &account);
    std::optional<Bid> bid_for(const shared::bucket_key &key, std::uint64_t now_us);
    shared::lease_order collect(Account &account, std::uint64_t now_us);
    static Bid compose(Account &account, const shared::lease_order &collected);

    CarryOut carry_out_;
    std::unordered_map<shared::bucket_key, Account, KeyHash, KeyEqual> accounts_;
    std::deque<shared::bucket_key> pressing_, routine_;
    std::deque<Appointment> tidying_;
};

} // namespace penstock
