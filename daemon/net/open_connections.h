// Lists the TCP connections that the host knows of: its own sockets, and the forwarded connections in conntrack.
#pragma once

#include <cstdint>
#include <cstring>
#include <set>

#include "penstock/flow.h"

namespace penstock {

struct FlowKeyOrder {
    bool operator()(const shared::flow_key &a, const shared::flow_key &b) const {
        return std::memcmp(&a, &b, sizeof(a)) < 0;
    }
};

using FlowKeys = std::set<shared::flow_key, FlowKeyOrder>;
using Ports = std::set<uint16_t>;

// The open connections to any of `ports`, with the addresses that they have on the wire, before any NAT.
FlowKeys list_open_connections(const Ports &ports);

// Removes the connections that this host itself opened. They can reach us only by `lo`.
void drop_local_clients(FlowKeys &connections);

} // namespace penstock
