// The private network namespace in which the daemon's sockets live, and the veth pair that joins it to the host.
#pragma once

#include "daemon/support/system.h"

namespace penstock {

// The namespace lasts as long as this or one of its sockets, so a daemon that dies leaves no device behind.
class RelayNetwork {
public:
    // Attaches the program to the ingress of the host's end.
    explicit RelayNetwork(int relay_return_program);

    unsigned host_ifindex() const { return host_ifindex_; }
    unsigned private_ifindex() const { return private_ifindex_; }

    // Non-blocking, and inside the namespace.
    Descriptor open_socket(int family, int type) const;

private:
    void build_inside();

    Descriptor host_namespace_, private_namespace_;
    unsigned host_ifindex_ = 0, private_ifindex_ = 0;
};

} // namespace penstock
