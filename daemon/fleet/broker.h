// The thread that keeps the kernel supplied with leases, and falls back on this host's share when it cannot.
#pragma once

#include <thread>

#include "daemon/fleet/bank.h"
#include "daemon/fleet/bell.h"
#include "daemon/fleet/kernel_leases.h"
#include "daemon/fleet/standing.h"

namespace penstock {

class Membership;

// Thread-safe.
class Broker {
public:
    // Hears, on the broker's thread, the epoch of each new connection.
    using Greeting = std::function<void(std::int64_t epoch)>;

    Broker(Kernel &kernel, RedisAddress address, Membership &membership, Greeting greeting);

    Standing &standing() { return standing_; }
    // Takes `done`, unless there is nothing to wait for.
    void await_leases(std::function<void()> &done);
    // Is kept until Redis has been told.
    void refill(const shared::bucket_key &key);

private:
    class Session;

    void keep_connected(const std::stop_token &stop);

    Kernel &kernel_;
    const RedisAddress address_;
    Membership &membership_;
    const Greeting greeting_;
    KernelLeases leases_;
    Bank bank_;
    Standing standing_;
    Bell bell_;
    std::mutex refills_mutex_;
    std::vector<shared::bucket_key> refills_;
    std::jthread thread_;
};

} // namespace penstock
