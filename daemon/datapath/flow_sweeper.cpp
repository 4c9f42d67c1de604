// Sweeps the flow table at intervals, and counts what is in it.
#include "daemon/datapath/flow_sweeper.h"

#include "daemon/datapath/sweep.h"
#include "daemon/support/periodic.h"

namespace penstock {

FlowCensus count_flows(const Maps &maps) {
    FlowCensus census;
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

class FlowSweeper::Implementation {
public:
    explicit Implementation(const Maps &maps, const shared::settings &settings, const LimitClock &clock,
                            ControlProgram &control)
        : sweep_(maps, settings, clock, control) {
        sweep_.reset_flows_of_earlier_daemons();
    }

private:
    Sweep sweep_;
    Periodic periodic_{"sweeping connections", std::chrono::seconds(Sweep::interval), [this] { sweep_.run(); }};
};

FlowSweeper::FlowSweeper(const Maps &maps, const shared::settings &settings, const LimitClock &clock,
                         ControlProgram &control)
    : implementation_(std::make_unique<Implementation>(maps, settings, clock, control)) {}

FlowSweeper::~FlowSweeper() = default;

} // namespace penstock
