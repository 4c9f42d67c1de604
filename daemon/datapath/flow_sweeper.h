// Finds the connections that ended without our seeing it, and clears what they and the penalty left in the tables.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/maps.h"
#include "penstock/flow.h"

namespace penstock {

struct FlowCensus {
    uint64_t open = 0;
    std::array<uint64_t, shared::UNMETERED_REASONS> by_reason{}; // those at UNMETERED_NO are being limited
};

// Counts the open connections now. It reads the whole table.
FlowCensus count_flows(const Maps &maps);

// Works on a thread of its own. Make it once the programs are attached.
class FlowSweeper {
public:
    explicit FlowSweeper(const Maps &maps, const shared::settings &settings, const LimitClock &clock,
                         ControlProgram &control);
    ~FlowSweeper();

private:
    class Implementation;
    std::unique_ptr<Implementation> implementation_;
};

} // namespace penstock
