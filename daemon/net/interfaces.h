// The network interfaces of the calling thread's namespace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/support/system.h"

namespace penstock {

struct Interface {
    unsigned index = 0;
    std::string name;
    bool is_loopback = false, is_ethernet = false;
    std::string kind; // "veth", "bridge" and so on; empty for hardware
};

std::optional<Interface> find_interface(const std::string &name);
std::vector<Interface> list_interfaces();

// Whether a feature is on, by the kernel's name for it, such as "rx-gro-hw".
bool has_offload(const Interface &interface, const std::string &feature);

// Locks the namespace until the result is closed, so that only one instance at a time changes its interfaces. Any
// process in the namespace could hold this lock for ever, so after a few seconds it returns without the lock.
Descriptor lock_network_namespace();

uint64_t current_network_namespace(); // its inode

// Moves the calling thread into the namespace with that inode, if a process or `ip netns` still holds that namespace.
bool enter_network_namespace(uint64_t inode);

} // namespace penstock
