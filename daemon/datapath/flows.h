// Takes connections into the flow table when the programs arrive, and out of it when they leave.
#pragma once

#include <functional>
#include <vector>

#include "daemon/datapath/control_program.h"
#include "daemon/datapath/maps.h"
#include "daemon/net/interfaces.h"
#include "daemon/net/open_connections.h"

namespace penstock {

// Gives each open connection to `ports` that has no entry one that lets everything pass. `interfaces` is not empty.
void pick_up_open_connections(const Maps &maps, const Ports &ports, const std::vector<Interface> &interfaces);

// Whether the connection is edited, or is about to be because its response's headers are due.
bool needs_programs(const shared::flow_tracking &state);

using FlowChoice = std::function<bool(const shared::flow_key &, const shared::flow_tracking &)>;

// For flows whose packets the programs no longer see: forgets them, but resets the edited ones and says how many.
size_t abandon_flows(const Maps &maps, ControlProgram &control, const FlowChoice &is_chosen);

} // namespace penstock
