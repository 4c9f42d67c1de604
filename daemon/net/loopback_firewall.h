// Finds a firewall that would stall the connections that the programs edit on `lo`.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace penstock {

// On loopback one connection tracker sees both ends' numbers, and calls some packets invalid. If the firewall drops
// such packets on one of `ports`, says so and what to do about it.
std::optional<std::string> loopback_firewall_fault(const std::set<uint16_t> &ports);

} // namespace penstock
