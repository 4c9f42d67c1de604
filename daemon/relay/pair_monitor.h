// Tests the relay's veth pair from end to end, and repairs it.
#pragma once

#include <chrono>
#include <string>

#include "daemon/support/system.h"

namespace penstock {

class RelayNetwork;

// Sends a frame of the largest size across the pair, which our program at the host's end must send back. That one test
// finds a device that is down or gone, a lowered MTU, a missing TC filter and somebody else's filter that drops. Unlike
// a netlink query, it does not wait for the kernel's RTNL lock.
class PairMonitor {
public:
    static constexpr std::chrono::milliseconds interval{100};

    explicit PairMonitor(RelayNetwork &network);

    // Call once every `interval`. Returns whether the pair works, and repairs it after several failures in a row.
    bool check();
    // Why the pair is still broken after a repair. Empty otherwise.
    const std::string &failure() const { return failure_; }

private:
    bool probe();
    void repair();
    void report(const std::string &failure);

    RelayNetwork &network_;
    Descriptor socket_;
    unsigned misses_ = 0, repairs_ = 0; // since the pair last worked
    std::string failure_;
};

} // namespace penstock
