// Removes an instance from the kernel.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace penstock {

struct Detached {
    bool had_pins = false;
    std::vector<std::string> interfaces; // those that the programs were attached to
    size_t closed = 0, reset = 0;        // edited connections that ended in time, and those that did not
    std::string warning;                 // empty if there is none
};

// Closes edited connections as they become idle, for up to `wait`. Throws InstanceBusy while a daemon is running.
// The calling thread ends up in the instance's network namespace.
Detached detach_instance(const std::string &instance, std::chrono::microseconds wait);

} // namespace penstock
