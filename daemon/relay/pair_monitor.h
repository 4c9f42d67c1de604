// Tests the relay's veth pair from end to end, and repairs it.
#pragma once

#include <chrono>
#include <string>

#include "daemon/support/system.h"

namespace penstock {

class RelayNetwork;

// A probe of the largest size must come back from our program at the host's end. That one test finds a device that is
// down or gone, a smaller MTU, a missing filter and another's filter that drops, and it takes none of the locks that
// asking netlink would.
class PairMonitor {
public:
    static constexpr std::chrono::milliseconds interval{100};

    explicit PairMonitor(RelayNetwork &network);

    // Due at each interval. Returns whether the pair works, and repairs it if it has not for a while.
    bool check();
    // Why the pair is still broken after a repair. Empty otherwise.
    const std::string &failure() const { return failure_; }

private:
    bool probe();
    void repair();
    void report(const std::string &failure);

    RelayNetwork &network_;
    Descriptor socket_;
    unsigned misses_ = 0, repairs_ = 0; // since it last worked
    std::string failure_;
};

} // namespace penstock
