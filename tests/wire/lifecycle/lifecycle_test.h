// What the lifecycle tests share: a listing of everything that an instance puts in the kernel.
#pragma once

#include <net/if.h>

#include <gmock/gmock.h>

#include "daemon/datapath/loaded_program.h"
#include "daemon/datapath/tcx_link.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {

using testing::HasSubstr;
using testing::Not;

// So slow to refill that a test sees every charge.
inline std::string slow_policy(int capacity) { return bucket_policy(capacity, "1/h"); }

inline const std::string penalty = "[penalty]\nafter = \"100/10s\"\nblock = \"1m\"\n";

// In front of the daemon's command, this makes it attach as it does before Linux 6.6.
inline const Arguments without_tcx{"env", "PENSTOCK_NO_TCX=1"};

class LifecycleTest : public WireTest {
protected:
    // A line for each TC program on the device, with its id, whether it is attached with TCX or as a filter.
    std::string filters(const std::string &device = "eth0") const {
        std::string lines =
            lab.server.sh("tc filter show dev " + device + " ingress; tc filter show dev " + device + " egress");
        for (const Direction direction : {Direction::ingress, Direction::egress}) {
            for (const uint32_t id : list_tcx_programs(if_nametoindex(device.c_str()), direction)) {
                lines += LoadedProgram(id).description() + "\n";
            }
        }
        return lines;
    }

    bool has_xdp(const std::string &device = "eth0") const {
        return lab.server.sh("ip link show " + device).find("xdp") != std::string::npos;
    }

    // Empty before the first start, and again after `detach`.
    std::string traces() const {
        return filters() + (has_xdp() ? "xdp\n" : "") +
               lab.server.sh("tc qdisc show | sed -n /clsact/p; find /sys/fs/bpf -path '*penstock*'; "
                             "ip -brief link | sed -E '/^(lo|eth0)[ @]/d'");
    }

    Response call_once(const Endpoint &server) const { return call(lab.client, server, get("/")); }
    Response call_once() const { return call_once(lab.server.at()); }
};

} // namespace penstock::lab
