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

Budget::Prospect Budget::prospect(const Account &account, __u64 now_us) const {
    const __u64 wait_us = account.allowance.wait_us(now_us);
    if (!wait_us) return Prospect::now;
    return account.unsettled || wait_us <= terms_.patience_us ? Prospect::soon : Prospect::none;
}

Budget::Prospect Budget::try_to_lend(Account &account, __u64 now_us) {
    const Prospect worse = std::max(prospect(account, now_us), prospect(common_, now_us));
    if (worse != Prospect::now) return worse;
    for (Account *lender : {&account, &common_}) {
        lender->allowance.spend(now_us);
        lender->unsettled++;
    }
    return worse;
}

void Budget::borrow(const shared::address &client, __u64 now_us, Ruling ruling) {
    const Subscriber subscriber = subscriber_of(client);
    Account &account = accounts_.try_emplace(subscriber, Account{terms_.each_address}).first->second;
    const Prospect found = try_to_lend(account, now_us);
    if (found == Prospect::soon && account.waiting < waiting_max_each && waiters_.size() < waiting_max_in_all) {
        account.waiting++;
        waiters_.push_back({subscriber, now_us + wait_max_us, std::move(ruling)});
        return;
    }
    ruling(found == Prospect::now);
}

void Budget::settle(const shared::address &client, bool real) {
    for (Account *lender : {&accounts_.at(subscriber_of(client)), &common_}) {
        lender->unsettled--;
        if (real) lender->allowance.give_back();
    }
}

void Budget::review(__u64 now_us) {
    for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
        Account &account = accounts_.at(waiter->subscriber);
        const Prospect found = try_to_lend(account, now_us);
        if (found == Prospect::soon && now_us < waiter->until_us) {
            ++waiter;
            continue;
        }
        const Ruling ruling = std::move(waiter->ruling);
        waiter = waiters_.erase(waiter);
        account.waiting--;
        ruling(found == Prospect::now);
    }
}

void Budget::forget_idle(__u64 now_us) {
    std::erase_if(accounts_, [now_us](const auto &entry) {
        const Account &account = entry.second;
        return !account.unsettled && !account.waiting && account.allowance.is_full(now_us);
    });
}

} // namespace penstock
