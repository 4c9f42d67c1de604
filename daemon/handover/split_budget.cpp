#include "daemon/handover/split_budget.h"

namespace penstock {

SplitBudget::Account &SplitBudget::account_of(const Client &client) {
    shared::address subscriber = client.address;
    shared::narrow_to_subscriber(&subscriber);
    return accounts_[std::to_array(subscriber.words)];
}

bool SplitBudget::take_bytes(const Client &client, size_t bytes) {
    Account &account = account_of(client);
    if (held_bytes_ + bytes > held_bytes_in_all) return false;
    if (!client.is_trusted && account.held_bytes + bytes > held_bytes_each) return false;
    account.held_bytes += bytes;
    held_bytes_ += bytes;
    return true;
}

void SplitBudget::release_bytes(const Client &client, size_t bytes) {
    account_of(client).held_bytes -= bytes;
    held_bytes_ -= bytes;
}

bool SplitBudget::take_session(const Client &client, __u64 now_us) {
    Account &account = account_of(client);
    if (sessions_ >= sessions_in_all) return false;
    if (!client.is_trusted) {
        if (account.sessions >= sessions_each || account.splits.wait_us(now_us) != 0) return false;
        account.splits.spend(now_us);
    }
    account.sessions++;
    sessions_++;
    return true;
}

void SplitBudget::release_session(const Client &client) {
    account_of(client).sessions--;
    sessions_--;
}

void SplitBudget::forget_idle(__u64 now_us) {
    std::erase_if(accounts_, [now_us](const auto &entry) {
        const Account &account = entry.second;
        return account.sessions == 0 && account.held_bytes == 0 && account.splits.is_full(now_us);
    });
}

} // namespace penstock
