// The private network namespace in which the daemon's sockets live, and the veth pair that joins it to the host.
#pragma once

#include <linux/if_packet.h>

#include <optional>

#include "daemon/net/netlink.h"
#include "daemon/support/system.h"

namespace penstock {

// Only this object and its sockets keep the namespace alive, so a daemon that dies leaves no device behind.
class RelayNetwork {
public:
    // A replacement pair gets the same index, so that the sockets in the namespace go on working.
    static constexpr unsigned private_ifindex = 100;

    // Attaches the program to the ingress of the host's end.
    explicit RelayNetwork(int relay_return_program);

    unsigned host_ifindex() const { return host_ifindex_; }
    // The host's default algorithm. Sockets in the namespace start with Reno instead: see RepairSocket::prime().
    const std::string &congestion_control() const { return congestion_control_; }

    // Opens a non-blocking socket inside the namespace.
    Descriptor open_socket(int family, int type) const;
    // Opens a packet socket there that receives the frames of one EtherType. Send on it to link_address().
    Descriptor open_packet_socket(int type, uint16_t ethertype) const;
    static sockaddr_ll link_address(uint16_t ethertype);

    // Brings both ends up, with their MTU, their routes and our program.
    void configure_pair();
    // Deletes the pair, if it is there, and makes another, whose host_ifindex() differs.
    void replace_pair();

private:
    void build_namespace();

    int program_;
    std::string congestion_control_;
    Descriptor host_namespace_, private_namespace_;
    std::optional<Netlink> private_netlink_;
    bool has_ipv6_ = false;
    unsigned host_ifindex_ = 0;
};

} // namespace penstock
