// The clocks that the daemon shares with the programs.
#pragma once

#include <cstdint>

#include "penstock/state.h"

namespace penstock {

// The real time since boot, even when a test has supplied a time to LimitClock.
uint64_t boot_clock_us();

// The time by which limits are counted. Thread-safe.
class LimitClock {
public:
    explicit LimitClock(shared::settings &settings) : settings_(settings) {}

    // The boot clock, unless a test has supplied a time.
    shared::instant now() const;
    // Whole seconds since boot as of the last update(). The programs use it to record when a flow was last active.
    uint32_t tick() const;

    // Stores the tick and the offset from the boot clock to Unix time for the programs. Call it several times a second.
    void update();

private:
    shared::settings &settings_;
};

} // namespace penstock
