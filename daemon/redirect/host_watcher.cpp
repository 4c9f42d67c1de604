// Finds out which of the redirect hosts should get no callers for now.
#include "daemon/redirect/host_watcher.h"

#include "daemon/support/log.h"

namespace penstock {

// A timeout counts only for a host that has answered before. Otherwise the cause may be a firewall between the two
// hosts, which does not affect callers.
void HostRecords::update(const std::map<std::string, Probe> &results) {
    std::erase_if(states_, [&](const auto &entry) { return !results.contains(entry.first); });
    for (const auto &[url, probe] : results) {
        State &state = states_.try_emplace(url, State::never_reached).first->second;
        if (probe == Probe::accepted) state = State::up;
        if (probe == Probe::refused || (probe == Probe::silent && state == State::up)) state = State::down;
    }
}

std::set<std::string> HostRecords::skipped(const std::string &self) const {
    std::set<std::string> down;
    for (const auto &[url, state] : states_) {
        if (state == State::down) down.insert(url);
    }
    if (down.size() == states_.size()) return {};
    down.erase(self);
    return down;
}

HostWatcher::HostWatcher(Listener listener) : listener_(std::move(listener)) {
    worker_.repeat(std::chrono::seconds(1), "checking the redirect hosts", [this] { check(); });
}

void HostWatcher::configure(const Policy &policy) {
    const std::lock_guard lock(mutex_);
    policy_ = policy.redirect;
    if (!policy_.hosts.empty()) worker_.start();
}

void HostWatcher::check() {
    std::unique_lock lock(mutex_);
    const RedirectPolicy policy = policy_;
    lock.unlock();

    records_.update(probe_all(policy.hosts));
    const std::set<std::string> skipped = records_.skipped(policy.self);
    if (skipped == skipped_) return;
    listener_(skipped);
    for (const HomeHost &host : policy.hosts) {
        const bool is_skipped = skipped.contains(host.url);
        if (is_skipped == skipped_.contains(host.url)) continue;
        if (is_skipped) log_warning(host.url + " takes no connections; its tokens go to the other hosts until it does");
        if (!is_skipped) log_info(host.url + " gets its tokens again");
    }
    skipped_ = skipped;
}

} // namespace penstock
