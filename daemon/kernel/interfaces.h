// The network interfaces of the calling thread's namespace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace penstock {

struct Interface {
    unsigned index = 0;
    std::string name;
    bool is_loopback = false, is_ethernet = false;
    std::string kind; // "veth", "bridge" and so on; empty for hardware
};

std::optional<Interface> find_interface(const std::string &name);
std::vector<Interface> list_interfaces();

uint64_t current_network_namespace(); // its inode

// Moves the calling thread there, if a process or `ip netns` still holds that namespace.
bool enter_network_namespace(uint64_t inode);

} // namespace penstock
