// The daemon path, on a thread of its own: parks, splits, relays and rejoins the connections that the kernel cannot
// decide alone.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/heartbeat.h"
#include "daemon/datapath/programs.h"

namespace penstock {

class Decider;

class Handover {
public:
    struct Stats {
        size_t relayed = 0; // connections that are split
        size_t held = 0;    // connections that wait to be
        size_t held_bytes = 0;
        size_t waiting_for_budget = 0; // those of the held that could be split now, but for SplitBudget
        uint64_t dropped_frames = 0;   // that the programs sent, and the daemon had no room to receive
        std::string failure;           // why the veth pair could not be repaired; empty if it works
    };

    // Sets settings.relay_ifindex, from which on the programs may hold packets. A policy must have been published.
    Handover(const Programs &programs, const shared::settings &settings, const LimitClock &clock,
             ControlProgram &control, RelayHeartbeat &heartbeat, Decider &decider);
    // Resets the connections that are still split.
    ~Handover();

    // Waits until every split connection has rejoined or ended, and resets those left at the deadline.
    void drain(std::chrono::milliseconds timeout);
    // As the relay's loop last left them. Never waits for that loop.
    Stats stats() const;

private:
    struct Thread;
    std::unique_ptr<Thread> thread_;
};

} // namespace penstock
