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

// A lookup borrows from its address's allowance and from the common one, and repays both if its token proves real.
// So real tokens are never slowed for long, however many there are.
// Belongs to the `identity` thread.
class Budget {
public:
    struct Terms {
        Allowance each_address, all_addresses;
        __u64 patience_us; // how far off a refill may be for a lookup to wait for it
    };
    using Ruling = std::function<void(bool granted)>;

    static constexpr __u64 wait_max_us = 3 * SECOND_US / 2;
    static constexpr size_t waiting_max_each = 1024, waiting_max_in_all = 8192;

    explicit Budget(const Terms &terms) : terms_(terms), common_{terms.all_addresses} {}

    // Over budget, the ruling waits for as long as a repayment or a refill is in sight, but at most wait_max_us.
    void borrow(const shared::address &client, __u64 now_us, Ruling ruling);
    // Due once for each lookup that was granted.
    void settle(const shared::address &client, bool real);

    // Rules on those that wait. Due often while any does.
    void review(__u64 now_us);
    void forget_idle(__u64 now_us);
    bool has_waiters() const { return !waiters_.empty(); }
    size_t addresses() const { return accounts_.size(); }

private:
    using Subscriber = std::pair<__u64, __u64>;
    struct Account {
        Allowance allowance;
        size_t unsettled = 0, waiting = 0;
    };
    struct Waiter {
        Subscriber subscriber;
        __u64 until_us;
        Ruling ruling;
    };
    enum class Prospect : __u8 { now, soon, none }; // from best to worst

    static Subscriber subscriber_of(shared::address client);
    Prospect prospect(const Account &account, __u64 now_us) const;
    Prospect try_to_lend(Account &account, __u64 now_us);

    Terms terms_;
    Account common_;
    std::map<Subscriber, Account> accounts_;
    std::list<Waiter> waiters_;
};

} // namespace penstock
