// The TCP connections that the host's own stack knows of: its sockets, and those that it tracks while forwarding.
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

// Those to one of `ports`, with the addresses that they have on the wire, before any translation.
FlowKeys list_open_connections(const Ports &ports);

// Takes out the connections that this host itself opened. They can reach us only by `lo`.
void drop_local_clients(FlowKeys &connections);

} // namespace penstock
