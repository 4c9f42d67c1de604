// The kernel's operations on one flow.
#pragma once

#include <cstdint>
#include <optional>

#include "daemon/datapath/control_program.h"
#include "penstock/command.h"

namespace penstock {

// What the kernel is to know of a flow once it has it back.
struct Offer {
    shared::positions positions;
    std::optional<shared::unmetered> opaque;
    std::optional<shared::address> proxy_source;
    uint16_t min_requests;
};

// A later connection on the same ports has another id, and is out of a handle's reach.
class FlowHandle {
public:
    FlowHandle(ControlProgram &control, const shared::flow_key &key, uint32_t id)
        : control_(&control), key_(key), id_(id) {}

    // Whichever connection has these ports now.
    static std::optional<shared::flow_record> find(ControlProgram &control, const shared::flow_key &key);

    const shared::flow_key &key() const { return key_; }
    uint32_t id() const { return id_; }

    bool is_split() const;
    bool run(shared::operation operation, uint32_t status = 0) const;
    void settle(const shared::settlement &settlement) const;
    // Fails if the flow has moved on from that state.
    bool split(const shared::flow_tracking &state) const;
    void offer(const Offer &offer) const;

private:
    ControlProgram *control_;
    shared::flow_key key_;
    uint32_t id_;
};

} // namespace penstock
