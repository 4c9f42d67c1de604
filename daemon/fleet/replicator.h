// The thread that passes changes between this host's journal and Redis. Of two changes to one thing, the later holds.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "daemon/fleet/bell.h"
#include "daemon/fleet/journal.h"
#include "daemon/fleet/redis.h"

namespace penstock {

class Membership;

// Thread-safe.
class Replicator {
public:
    // Stores other hosts' changes and puts them into force.
    using Enforce = std::function<void(std::span<const Change>)>;

    Replicator(RedisAddress address, Database &database, const Membership &membership, Enforce enforce);

    // Connects, or connects afresh, to a Redis that has just been found in this epoch.
    void connect(std::int64_t epoch);

    // Returns once the changes are on disk. They reach Redis as soon as it can be reached.
    void announce(std::span<const Change> changes);

private:
    void keep_connected(const std::stop_token &stop);
    void replicate(const std::stop_token &stop);
    bool send_some(Redis &redis);
    void take_in(std::vector<Change> changes);

    const RedisAddress address_;
    Journal journal_;
    const Membership &membership_;
    const Enforce enforce_;
    std::atomic<std::int64_t> epoch_ = 0;
    std::atomic<bool> must_reconnect_ = false;
    bool has_caught_up_ = false;
    std::chrono::steady_clock::time_point next_forgetting_;
    Bell bell_;
    std::jthread thread_;
};

} // namespace penstock
