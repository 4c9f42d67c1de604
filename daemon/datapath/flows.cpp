// Takes connections into the flow table and out of it.
#include "daemon/datapath/flows.h"

#include <algorithm>

namespace penstock {

void pick_up_open_connections(const Maps &maps, const Ports &ports, const std::vector<Interface> &interfaces) {
    FlowKeys connections = list_open_connections(ports);
    const auto loopback = std::ranges::find_if(interfaces, &Interface::is_loopback);
    if (loopback == interfaces.end()) drop_local_clients(connections);

    shared::flow flow{};
    shared::pick_up(&flow.record.tracking);
    const KeySet<shared::flow_key> handshakes(maps.descriptor("handshakes"));
    try {
        for (const shared::flow_key &key : connections) {
            if (handshakes.contains(key)) continue; // it began under the programs, which will limit it
            flow.tag = shared::flow_tag(&key);
            flow.record.tracking.ifindex = (shared::is_loopback(&key.client) ? *loopback : interfaces.front()).index;
            maps.flows.insert(key, flow);
        }
    } catch (const std::system_error &failure) {
        if (failure.code() != std::errc::argument_list_too_long) throw;
        throw std::runtime_error(
            std::to_string(connections.size()) +
            " connections are open already, more than the table has room for; raise max_connections");
    }
}

bool needs_programs(const shared::flow_tracking &state) {
    return shared::is_edited(&state) || state.response.phase == shared::PHASE_HEAD;
}

size_t abandon_flows(const Maps &maps, ControlProgram &control, const FlowChoice &is_chosen) {
    size_t resets = 0;
    maps.flows.for_each([&](const shared::flow_key &key, const shared::flow &flow) {
        const shared::flow_tracking &state = flow.record.tracking;
        if (!is_chosen(key, state)) return;
        if (shared::is_edited(&state)) {
            resets += control.run(shared::OPERATION_RESET, key, state.id);
        } else {
            control.run(shared::OPERATION_FORGET, key, state.id);
        }
    });
    return resets;
}

} // namespace penstock
