// Finds out which of the redirect hosts should get no callers for now.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "daemon/policy/policy.h"
#include "daemon/redirect/probe.h"
#include "daemon/support/worker.h"

namespace penstock {

// Which hosts are up or down, judging by the probes so far. Hosts are named by their URLs.
class HostRecords {
public:
    // Forgets the hosts that are not among `results`.
    void update(const std::map<std::string, Probe> &results);

    // The hosts that are down, or none if all are. Never includes `self`, or two hosts could redirect a caller back and
    // forth.
    std::set<std::string> skipped(const std::string &self) const;

private:
    enum class State : std::uint8_t { never_reached, up, down };
    std::map<std::string, State> states_;
};

// Thread-safe. Once a policy names hosts, the `redirect` thread opens a connection to each every second.
class HostWatcher {
public:
    // Is given the URLs to skip whenever they change, on the watcher's thread. If it throws, it is called again.
    using Listener = std::function<void(const std::set<std::string> &skipped)>;

    explicit HostWatcher(Listener listener);

    void configure(const Policy &policy);

private:
    void check();

    Listener listener_;
    std::mutex mutex_; // guards policy_
    RedirectPolicy policy_;
    HostRecords records_;
    std::set<std::string> skipped_;
    Worker worker_{"redirect"};
};

} // namespace penstock
