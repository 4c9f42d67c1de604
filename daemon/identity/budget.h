// Bounds the work that invented tokens can cause, for each address and in all.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "penstock/address.h"
#include "penstock/bucket.h"

namespace penstock {

// A token bucket of attempts.
class Allowance {
public:
    Allowance(__u32 burst, __u64 interval_us);

    __u64 wait_us(__u64 now_us) const; // 0 if an attempt may be made
    bool is_full(__u64 now_us) const;
    void spend(__u64 now_us);
    void give_back();

private:
    shared::balance balance_at(__u64 now_us) const;

    shared::params params_;
    shared::balance balance_{};
};

// Each lookup takes a token from its address's bucket and from one that all addresses share, and both are refunded if a
// source accepts the client's token. So only failed lookups use the budget up. Belongs to the `identity` thread.
class Budget {
public:
    struct Rates {
        Allowance each_address, all_addresses;
        __u64 refill_wait_max_us; // a lookup waits for a refill only if it is due within this time
    };
    using Callback = std::function<void(bool granted)>;

    static constexpr __u64 wait_max_us = 3 * SECOND_US / 2;
    static constexpr size_t waiting_max_each = 1024, waiting_max_in_all = 8192;

    explicit Budget(const Rates &rates) : rates_(rates), common_{rates.all_addresses} {}

    // Calls `callback` with whether the lookup may go ahead. If a bucket is empty, the call is put off for as long as a
    // refund or a refill is expected, but at most wait_max_us.
    void acquire(const shared::address &client, __u64 now_us, Callback callback);
    // Call it once when each granted lookup ends. A `real` token gets the refund.
    void release(const shared::address &client, bool real);

    // Tries the waiting lookups again. Call it often while has_waiters().
    void retry_waiting(__u64 now_us);
    void forget_idle(__u64 now_us);
    bool has_waiters() const { return !waiters_.empty(); }
    size_t addresses() const { return accounts_.size(); }

private:
    using Subscriber = std::pair<__u64, __u64>;
    struct Account {
        Allowance allowance;
        size_t in_flight = 0, waiting = 0;
    };
    struct Waiter {
        Subscriber subscriber;
        __u64 until_us;
        Callback callback;
    };
    enum class Availability : __u8 { now, soon, none }; // from best to worst

    static Subscriber subscriber_of(shared::address client);
    Availability availability(const Account &account, __u64 now_us) const;
    Availability try_acquire(Account &account, __u64 now_us);

    Rates rates_;
    Account common_;
    std::map<Subscriber, Account> accounts_;
    std::list<Waiter> waiters_;
};

} // namespace penstock
