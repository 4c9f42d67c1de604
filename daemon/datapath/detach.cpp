// Removes an instance from the kernel.
#include "daemon/datapath/detach.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "daemon/datapath/attachment.h"
#include "daemon/datapath/kernel.h"

namespace penstock {
namespace {

constexpr std::chrono::milliseconds closing_interval(50);

void stop_tracking(shared::settings &settings) {
    std::atomic_ref(settings.serving) = false;
    for (shared::port_state &port : settings.ports) {
        if (port != shared::PORT_IGNORED) std::atomic_ref{port} = shared::PORT_LEAVING;
    }
}

// Closes the edited connections that are idle. Returns how many edited connections there were, idle or not.
size_t close_idle_flows(const Maps &maps, ControlProgram &control) {
    size_t open = 0;
    maps.flows.for_each([&](const shared::flow_key &key, const shared::flow &flow) {
        const shared::flow_tracking &state = flow.record.tracking;
        if (!shared::is_edited(&state)) return;
        open++;
        if (control.run(shared::OPERATION_CLOSE_IF_IDLE, key, state.id)) {
            control.run(shared::OPERATION_FORGET, key, state.id); // a client with a pool may be slow to close its end
        }
    });
    return open;
}

void end_edited_flows(const Maps &maps, ControlProgram &control, std::chrono::microseconds wait, Detached &result) {
    const auto deadline = std::chrono::steady_clock::now() + wait;
    // These cannot be closed cleanly: the relay's sockets closed when the daemon stopped, and the app has no socket for
    // a dropped flow.
    const size_t lost = abandon_flows(maps, control, [](const auto &, const shared::flow_tracking &state) {
        return shared::is_split(&state) || state.state == shared::FLOW_DROPPED;
    });
    const size_t edited = close_idle_flows(maps, control);
    for (size_t open = edited; open && std::chrono::steady_clock::now() < deadline;) {
        std::this_thread::sleep_for(closing_interval);
        open = close_idle_flows(maps, control);
    }
    const size_t late =
        abandon_flows(maps, control, [](const auto &, const auto &state) { return shared::is_edited(&state); });
    result.closed = edited - std::min(edited, late);
    result.reset = lost + late;
}

} // namespace

Detached detach_instance(const std::string &instance, std::chrono::microseconds wait) {
    Detached result{.had_pins = Pins(instance).has(settings_pin)};
    if (result.had_pins) {
        try {
            Kernel kernel({.name = instance});
            stop_tracking(kernel.settings);
            if (enter_network_namespace(kernel.settings.network_namespace)) {
                end_edited_flows(kernel.maps, kernel.control, wait, result);
            } else {
                result.warning = "the instance's network namespace has gone or cannot be seen from here; if it still "
                                 "exists, run `penstock detach` inside it too";
            }
            result.interfaces = detach_and_unpin(kernel.programs.pins());
            return result;
        } catch (const IncompatibleState &) {
            result.warning = "another version made this instance's state, so the connections that it edited could not "
                             "be closed first; they will fail";
        }
    }
    result.interfaces = detach_and_unpin(Pins(instance));
    return result;
}

} // namespace penstock
