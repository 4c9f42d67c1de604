// What the lifecycle tests share: a look at all that an instance puts in the kernel.
#pragma once

#include <gmock/gmock.h>

#include "tests/support/wire_test.h"

namespace penstock::lab {

using testing::HasSubstr;
using testing::Not;

// So slow to refill that a test sees every charge.
inline std::string slow_policy(int capacity) { return bucket_policy(capacity, "1/h"); }

class LifecycleTest : public WireTest {
protected:
    std::string filters(const std::string &device = "eth0") const {
        return lab.server.sh("tc filter show dev " + device + " ingress; tc filter show dev " + device + " egress");
    }

    bool has_xdp() const { return lab.server.sh("ip link show eth0").find("xdp") != std::string::npos; }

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
