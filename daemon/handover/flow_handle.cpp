#include "daemon/handover/flow_handle.h"

#include "daemon/kernel/kernel.h"

namespace penstock {
namespace {

template <typename Fill>
bool run_on(Kernel &kernel, const FlowHandle &flow, shared::operation operation, const Fill &fill) {
    const auto address_and_fill = [&](shared::command &command) {
        command.flow = flow.key();
        command.flow_id = flow.id();
        fill(command);
    };
    return kernel.run(operation, address_and_fill, [](const shared::command &) {});
}

} // namespace

std::optional<shared::flow_record> FlowHandle::find(Kernel &kernel, const shared::flow_key &key) {
    shared::flow_record record;
    const bool found = kernel.run(
        shared::OPERATION_PEEK, [&](shared::command &command) { command.flow = key; },
        [&](const shared::command &command) { record = command.record; });
    return found ? std::optional(record) : std::nullopt;
}

bool FlowHandle::is_split() const {
    const auto record = find(*kernel_, key_);
    return record && record->state.id == id_ && record->state.owner == shared::OWNER_SPLIT;
}

bool FlowHandle::run(shared::operation operation, uint32_t status) const {
    return run_on(*kernel_, *this, operation, [&](shared::command &command) { command.status = status; });
}

bool FlowHandle::split(const shared::flow_state &state) const {
    return run_on(*kernel_, *this, shared::OPERATION_SPLIT, [&](shared::command &command) {
        command.positions = {state.client.next, state.client.acked, state.app.next, state.app.acked};
    });
}

void FlowHandle::offer(const Offer &offer) const {
    run_on(*kernel_, *this, shared::OPERATION_OFFER, [&](shared::command &command) {
        command.positions = offer.positions;
        command.record.proxy_source = offer.proxy_source.value_or(shared::address{});
        shared::flow_state &state = command.record.state;
        state.has_proxy_source = offer.proxy_source.has_value();
        state.offers_opaque = offer.opaque.has_value();
        state.unmetered = offer.opaque.value_or(shared::UNMETERED_NO);
        state.patience = offer.patience;
    });
}

} // namespace penstock
