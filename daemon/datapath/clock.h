// The clocks that the daemon shares with the programs.
#pragma once

#include <cstdint>

#include "penstock/state.h"

namespace penstock {

// Time since boot, which no test supplies.
uint64_t boot_clock_us();

// The time by which limits are counted. Thread-safe.
class LimitClock {
public:
    explicit LimitClock(shared::settings &settings) : settings_(settings) {}

    // The boot clock, unless a test has supplied a time.
    shared::instant now() const;
    // Whole seconds since boot as of the last update(). The programs date a flow's packets with it.
    uint32_t tick() const;

    // Gives the programs the tick and the offset of the calendar. Call it several times a second.
    void update();

private:
    shared::settings &settings_;
};

} // namespace penstock
