// Limits the held packets and split connections of each client address, so that one cannot use up the whole relay.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <optional>

#include "daemon/identity/budget.h"
#include "penstock/flow.h"

namespace penstock {

// A flow that is over its budget waits: it never passes unlimited. A trusted proxy carries many callers, so only the
// totals apply to it.
class SplitBudget {
public:
    static constexpr size_t holds_each = 16384, holds_in_all = 65536;
    static constexpr size_t held_bytes_each = 8 << 20, held_bytes_in_all = 64 << 20;
    static constexpr __u32 split_burst = 2000;
    static constexpr __u64 split_interval_us = 1000;

    struct Client {
        shared::address address;
        bool is_trusted;
    };
    using Ticket = uint64_t;

    // A session takes two descriptors, so the process's limit on those may lower the number of sessions.
    explicit SplitBudget(size_t descriptor_limit);

    // Each take_*() that succeeds must be matched by a release_*().
    bool take_bytes(const Client &client, size_t bytes);
    void release_bytes(const Client &client, size_t bytes);
    bool take_hold(const Client &client);
    void release_hold(const Client &client);
    // Also fails if another of the client's flows is ahead in the queue. A flow with no ticket is behind all of them.
    bool take_session(const Client &client, std::optional<Ticket> ticket, __u64 now_us);
    void release_session(const Client &client);

    // The queue for sessions. An address's flows are served in order, and addresses take turns.
    Ticket enqueue(const Client &client, const shared::flow_key &flow);
    void dequeue(const Client &client, Ticket ticket);
    struct Turn {
        shared::flow_key flow;
        __u64 wait_us;
    };
    // The flow to serve next, and when. Returns nothing if no flow can have a session until one is released.
    std::optional<Turn> next_turn(__u64 now_us) const;

    void forget_idle(__u64 now_us);
    size_t held_bytes() const { return held_bytes_; }
    size_t queued() const { return queued_; }

private:
    struct Account {
        Allowance splits{split_burst, split_interval_us};
        size_t sessions = 0, holds = 0, held_bytes = 0;
        bool is_trusted = false; // as of the last flow to be queued
        std::map<Ticket, shared::flow_key> queue;
        std::list<Account *>::iterator turn; // valid while the queue is not empty
    };

    Account &account_of(const Client &client);
    std::optional<__u64> wait_for_session(const Account &account, bool is_trusted, __u64 now_us) const;

    size_t sessions_in_all_, sessions_each_;
    std::map<std::array<__be32, 4>, Account> accounts_;
    std::list<Account *> turns_; // the accounts with a queue; the one served last is at the back
    size_t sessions_ = 0, holds_ = 0, held_bytes_ = 0, queued_ = 0;
    Ticket last_ticket_ = 0;
};

} // namespace penstock
