// Counts the open connections in the flow table.
#pragma once

#include <array>
#include <cstdint>

#include "daemon/datapath/maps.h"
#include "penstock/flow.h"

namespace penstock {

struct FlowCounts {
    uint64_t open = 0;
    std::array<uint64_t, shared::UNMETERED_REASONS> by_reason{}; // those at UNMETERED_NO are being limited
};

// Counts the open connections now. It reads the whole table.
FlowCounts count_flows(const Maps &maps);

} // namespace penstock
