// Owns one instance's BPF programs and maps. Only code that assembles the daemon's parts includes this; other classes
// take just the members that they use.
#pragma once

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/fleet_flags.h"
#include "daemon/datapath/heartbeat.h"
#include "daemon/datapath/maps.h"
#include "daemon/datapath/programs.h"

namespace penstock {

struct Kernel {
    // Takes the instance's lock and loads the programs, on the pinned maps if there are any. Attaches and pins nothing.
    explicit Kernel(const KernelOptions &options = {});
    // Leaves whatever is pinned or attached in place, and tells the programs that the daemon is gone.
    ~Kernel() { heartbeat.stop(); }

    Programs programs;
    const Maps maps{programs};
    // Memory that is shared with the programs. A class that only reads it takes a const reference.
    shared::settings &settings = programs.settings();
    LimitClock clock{settings};
    RelayHeartbeat heartbeat{settings};
    FleetFlags fleet_flags{settings};
    ControlProgram control{programs};
    ActivePolicy active_policy{maps, settings, clock, control};
};

} // namespace penstock
