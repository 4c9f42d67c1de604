// Limits the held packets and split connections of each client address.
#include "daemon/relay/split_budget.h"

#include <algorithm>

namespace penstock {
namespace {

constexpr size_t sessions_each_max = 4096, sessions_in_all_max = 32768;
// For the rest of the daemon: maps, commands, metrics and lookups.
constexpr size_t reserved_descriptors = 1024;

size_t sessions_within(size_t descriptor_limit) {
    return (descriptor_limit - std::min(reserved_descriptors, descriptor_limit / 2)) / 2;
}

} // namespace

SplitBudget::SplitBudget(size_t descriptor_limit)
    : sessions_in_all_(std::min(sessions_in_all_max, sessions_within(descriptor_limit))),
      sessions_each_(std::min(sessions_each_max, sessions_in_all_ / 2)) {}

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

bool SplitBudget::take_hold(const Client &client) {
    Account &account = account_of(client);
    if (holds_ >= holds_in_all || (!client.is_trusted && account.holds >= holds_each)) return false;
    account.holds++;
    holds_++;
    return true;
}

void SplitBudget::release_hold(const Client &client) {
    account_of(client).holds--;
    holds_--;
}

// How long until the account may start a session. Returns nothing if another session must end first.
std::optional<__u64> SplitBudget::wait_for_session(const Account &account, bool is_trusted, __u64 now_us) const {
    if (sessions_ >= sessions_in_all_ || (!is_trusted && account.sessions >= sessions_each_)) return std::nullopt;
    return is_trusted ? 0 : account.splits.wait_us(now_us);
}

bool SplitBudget::take_session(const Client &client, std::optional<Ticket> ticket, __u64 now_us) {
    Account &account = account_of(client);
    const bool has_queue = !account.queue.empty();
    const bool is_trusted = has_queue ? account.is_trusted : client.is_trusted;
    if (has_queue && ticket != account.queue.begin()->first) return false;
    if (wait_for_session(account, is_trusted, now_us) != 0U) return false;
    if (!is_trusted) account.splits.spend(now_us);
    if (has_queue) turns_.splice(turns_.end(), turns_, account.turn);
    account.sessions++;
    sessions_++;
    return true;
}

void SplitBudget::release_session(const Client &client) {
    account_of(client).sessions--;
    sessions_--;
}

SplitBudget::Ticket SplitBudget::enqueue(const Client &client, const shared::flow_key &flow) {
    Account &account = account_of(client);
    if (account.queue.empty()) account.turn = turns_.insert(turns_.end(), &account);
    account.is_trusted = client.is_trusted;
    account.queue.emplace(++last_ticket_, flow);
    queued_++;
    return last_ticket_;
}

void SplitBudget::dequeue(const Client &client, Ticket ticket) {
    Account &account = account_of(client);
    account.queue.erase(ticket);
    queued_--;
    if (account.queue.empty()) turns_.erase(account.turn);
}

std::optional<SplitBudget::Turn> SplitBudget::next_turn(__u64 now_us) const {
    if (sessions_ >= sessions_in_all_) return std::nullopt;
    std::optional<Turn> soonest;
    for (const Account *account : turns_) {
        const auto wait_us = wait_for_session(*account, account->is_trusted, now_us);
        if (wait_us && (!soonest || *wait_us < soonest->wait_us)) soonest = {account->queue.begin()->second, *wait_us};
        if (wait_us == 0U) break;
    }
    return soonest;
}

void SplitBudget::forget_idle(__u64 now_us) {
    std::erase_if(accounts_, [now_us](const auto &entry) {
        const Account &account = entry.second;
        return account.sessions == 0 && account.holds == 0 && account.held_bytes == 0 && account.queue.empty() &&
               account.splits.is_full(now_us);
    });
}

} // namespace penstock
