// What this host remembers of its fleet, so that it knows its share even if it starts while Redis is away.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "daemon/datapath/clock.h"

namespace penstock {

class Database;

// Thread-safe.
class Membership {
public:
    Membership(const LimitClock &clock, Database &database);

    unsigned hosts() const { return hosts_; }
    // The epoch of Redis that has been told of this host's balances; 0 for none.
    std::int64_t epoch() const { return epoch_; }
    void set_epoch(std::int64_t epoch) { epoch_ = epoch; }

    // Unix time by Redis's clock, and how far that is ahead of this host's.
    std::int64_t fleet_time_us() const;
    std::int64_t skew_us() const;

    // Takes in the answer that has just come to a heartbeat sent at `sent_us` on the boot clock.
    void update(unsigned hosts, std::int64_t fleet_time_us, std::uint64_t sent_us);

    // Waits for the disk, if anything has changed. A failure is logged, and the next call tries again.
    void save();

private:
    struct Saved {
        std::int64_t epoch = 0, hosts = 1, skew_s = 0;
        bool operator==(const Saved &) const = default;
    };

    const LimitClock &clock_;
    Database &database_;
    std::atomic<unsigned> hosts_ = 1, last_count_ = 1;
    std::atomic<std::int64_t> epoch_ = 0, time_at_boot_us_ = 0;
    std::mutex saving_;
    Saved saved_;
    bool is_failing_ = false;
};

} // namespace penstock
