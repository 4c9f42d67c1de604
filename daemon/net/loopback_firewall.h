// Finds a firewall that would stall the connections that the programs edit on `lo`.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace penstock {

// On loopback, conntrack sees a connection's sequence numbers both before and after the programs edit them, and so
// marks some packets INVALID. If the firewall drops such packets on one of `ports`, returns the fault and its remedy.
std::optional<std::string> loopback_firewall_fault(const std::set<uint16_t> &ports);

} // namespace penstock
