// Tells the programs whether limits are shared through Redis, and among how many hosts.
#pragma once

#include <atomic>

#include "penstock/state.h"

namespace penstock {

// Thread-safe.
class FleetFlags {
public:
    explicit FleetFlags(shared::settings &settings) : settings_(settings) {}

    void set_up(bool is_up) { std::atomic_ref(settings_.fleet_is_up) = is_up; }
    // Zero means that there is no fleet.
    void set_hosts(unsigned hosts) { std::atomic_ref(settings_.fleet_hosts) = hosts; }
    unsigned hosts() const { return std::atomic_ref(settings_.fleet_hosts); }

private:
    shared::settings &settings_;
};

} // namespace penstock
