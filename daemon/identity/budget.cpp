// Bounds the work that invented tokens can cause, for each address and in all.
#include "daemon/identity/budget.h"

#include <algorithm>

namespace penstock {

Allowance::Allowance(__u32 burst, __u64 interval_us)
    : params_{.token_units = interval_us,
              .refill_units = 1,
              .period_us = burst * interval_us,
              .capacity = burst,
              .kind = shared::LIMIT_BUCKET} {}

shared::balance Allowance::balance_at(__u64 now_us) const {
    shared::balance balance = balance_;
    shared::advance(&balance, &params_, now_us);
    return balance;
}

__u64 Allowance::wait_us(__u64 now_us) const {
    const shared::balance balance = balance_at(now_us);
    return shared::time_until_affords(&balance, &params_, 1, now_us);
}

bool Allowance::is_full(__u64 now_us) const { return balance_at(now_us).spent == 0; }

void Allowance::spend(__u64 now_us) {
    balance_ = balance_at(now_us);
    shared::spend(&balance_, &params_, 1, now_us, 0);
}

void Allowance::give_back() { shared::unspend(&balance_, &params_, 1); }

Budget::Subscriber Budget::subscriber_of(shared::address client) {
    shared::narrow_to_subscriber(&client);
    return {shared::load_word(&client.words[0]), shared::load_word(&client.words[2])};
}

Budget::Availability Budget::availability(const Account &account, __u64 now_us) const {
    const __u64 wait_us = account.allowance.wait_us(now_us);
    if (!wait_us) return Availability::now;
    return account.in_flight || wait_us <= rates_.refill_wait_max_us ? Availability::soon : Availability::none;
}

Budget::Availability Budget::try_acquire(Account &account, __u64 now_us) {
    const Availability worse = std::max(availability(account, now_us), availability(common_, now_us));
    if (worse != Availability::now) return worse;
    for (Account *charged : {&account, &common_}) {
        charged->allowance.spend(now_us);
        charged->in_flight++;
    }
    return worse;
}

void Budget::acquire(const shared::address &client, __u64 now_us, Callback callback) {
    const Subscriber subscriber = subscriber_of(client);
    Account &account = accounts_.try_emplace(subscriber, Account{rates_.each_address}).first->second;
    const Availability found = try_acquire(account, now_us);
    if (found == Availability::soon && account.waiting < waiting_max_each && waiters_.size() < waiting_max_in_all) {
        account.waiting++;
        waiters_.push_back({subscriber, now_us + wait_max_us, std::move(callback)});
        return;
    }
    callback(found == Availability::now);
}

void Budget::release(const shared::address &client, bool real) {
    for (Account *charged : {&accounts_.at(subscriber_of(client)), &common_}) {
        charged->in_flight--;
        if (real) charged->allowance.give_back();
    }
}

void Budget::retry_waiting(__u64 now_us) {
    for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
        Account &account = accounts_.at(waiter->subscriber);
        const Availability found = try_acquire(account, now_us);
        if (found == Availability::soon && now_us < waiter->until_us) {
            ++waiter;
            continue;
        }
        const Callback callback = std::move(waiter->callback);
        waiter = waiters_.erase(waiter);
        account.waiting--;
        callback(found == Availability::now);
    }
}

void Budget::forget_idle(__u64 now_us) {
    std::erase_if(accounts_, [now_us](const auto &entry) {
        const Account &account = entry.second;
        return !account.in_flight && !account.waiting && account.allowance.is_full(now_us);
    });
}

} // namespace penstock
