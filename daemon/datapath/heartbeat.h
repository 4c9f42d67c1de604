// Tells the programs whether they may send packets to the relay, and on which device.
#pragma once

#include <atomic>

#include "daemon/datapath/clock.h"

namespace penstock {

// Thread-safe.
class RelayHeartbeat {
public:
    explicit RelayHeartbeat(shared::settings &settings) : settings_(settings) {}

    // Zero means that there is no relay.
    void set_relay(uint32_t ifindex) { std::atomic_ref(settings_.relay_ifindex) = ifindex; }
    // The programs treat the daemon as down three seconds after the last beat.
    void beat() { std::atomic_ref(settings_.alive_until_us) = boot_clock_us() + 3 * SECOND_US; }
    bool is_beating() const { return std::atomic_ref(settings_.alive_until_us) > boot_clock_us(); }

    void stop() {
        std::atomic_ref(settings_.alive_until_us) = 0;
        set_relay(0);
    }

private:
    shared::settings &settings_;
};

} // namespace penstock
