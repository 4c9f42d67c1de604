// Counts the open connections in the flow table.
#include "daemon/datapath/flow_census.h"

namespace penstock {

FlowCounts count_flows(const Maps &maps) {
    FlowCounts census;
    maps.flows.for_each([&](const shared::flow_key &, const shared::flow &flow) {
        const shared::flow_tracking &state = flow.record.tracking;
        // An adopted flow that its client has reset stays in the table for a while, with only that end finished.
        const bool adopted = state.state == shared::FLOW_PREEXISTING;
        if (state.state == shared::FLOW_DROPPED || (state.client.finished && (adopted || state.app.finished))) return;
        census.open++;
        census.by_reason.at(state.unmetered)++;
    });
    return census;
}

} // namespace penstock
