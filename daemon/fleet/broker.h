// The thread that keeps the kernel supplied with leases, and falls back on this host's share when it cannot.
#pragma once

#include <thread>

#include "daemon/fleet/bank.h"
#include "daemon/fleet/bell.h"
#include "daemon/fleet/kernel_leases.h"
#include "daemon/fleet/standing.h"

namespace penstock {

class Membership;
class Replicator;

// Thread-safe.
class Broker {
public:
    // A request waits at most `longest_wait` for Redis. `replicator` is told of each new connection.
    Broker(Kernel &kernel, RedisAddress address, std::chrono::microseconds longest_wait, Membership &membership,
           Replicator &replicator);

    Standing &standing() { return standing_; }
    // With the IP address in use in place of a name. Nothing while this host is alone.
    std::optional<RedisAddress> connected_address();
    // Takes `done`, unless there is nothing to wait for.
    void await_leases(std::function<void()> &done);
    // Is kept until Redis has been told.
    void refill(const shared::bucket_key &key);

private:
    class Session;

    void keep_connected(const std::stop_token &stop);
    std::vector<std::string> look_up_host(const std::stop_token &stop);
    void run_session(const RedisAddress &address, const std::stop_token &stop);
    void report_failure(const std::string &cause);

    Kernel &kernel_;
    const RedisAddress address_;
    const std::uint64_t longest_wait_us_;
    // A Redis that answers within this is never blamed for a delay, and is trusted again after one.
    const std::uint64_t prompt_answer_us_ = longest_wait_us_ * 3 / 7;
    Membership &membership_;
    Replicator &replicator_;
    KernelLeases leases_;
    Bank bank_;
    Standing standing_;
    Bell bell_;
    std::mutex mutex_; // for the next two
    RedisAddress connected_address_;
    std::vector<shared::bucket_key> refills_;
    std::jthread thread_;
};

} // namespace penstock
