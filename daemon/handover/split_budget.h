// Bounds what one address can take of the daemon path, so that its neighbours are still served.
#pragma once

#include <array>
#include <map>

#include "daemon/identity/budget.h"

namespace penstock {

// A flow that is over budget waits, and never passes. A trusted proxy carries many callers, so only the totals bind it.
class SplitBudget {
public:
    static constexpr size_t sessions_each = 4096, sessions_in_all = 32768;
    static constexpr size_t held_bytes_each = 8 << 20, held_bytes_in_all = 64 << 20;
    static constexpr __u32 split_burst = 2000;
    static constexpr __u64 split_interval_us = 1000;

    struct Client {
        shared::address address;
        bool is_trusted;
    };

    // Each success must be matched by the call below it.
    bool take_bytes(const Client &client, size_t bytes);
    void release_bytes(const Client &client, size_t bytes);
    bool take_session(const Client &client, __u64 now_us);
    void release_session(const Client &client);

    void forget_idle(__u64 now_us);
    size_t held_bytes() const { return held_bytes_; }

private:
    struct Account {
        Allowance splits{split_burst, split_interval_us};
        size_t sessions = 0, held_bytes = 0;
    };

    Account &account_of(const Client &client);

    std::map<std::array<__be32, 4>, Account> accounts_;
    size_t sessions_ = 0, held_bytes_ = 0;
};

} // namespace penstock
