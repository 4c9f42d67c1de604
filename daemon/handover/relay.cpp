#include "daemon/handover/relay.h"

#include <asio/post.hpp>

#include <algorithm>

#include "daemon/handover/session.h"
#include "daemon/http/gate.h"
#include "daemon/kernel/kernel.h"
#include "daemon/support/log.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr size_t frames_per_turn = 256, frames_per_hold = 256;
constexpr auto first_retry = 100us;
constexpr int retry_doublings = 9;
// By this attempt, an acknowledgement that is missing is one that a peer is delaying.
constexpr int attempt_to_probe = 2;

Peer peer_of(const shared::flow_key &key, const shared::flow_record &record) {
    return {key, record.state.id, record.state.has_proxy_source ? std::optional(record.proxy_source) : std::nullopt};
}

// Whether the kernel has a way to deal with the held packets after all, such as a 101 that has made the flow a tunnel.
bool needs_no_split(const shared::flow_state &state) {
    return state.app.finished || state.closed_by_us || state.response.phase >= shared::PHASE_TO_CLOSE;
}

void ask_for_acknowledgements(const FlowHandle &flow, const shared::flow_state &state) {
    if (state.client.next != state.app.acked + state.swallowed) flow.run(shared::OPERATION_PROBE_APP);
    if (state.edit_length || state.client.acked != state.app.next + state.inserted)
        flow.run(shared::OPERATION_PROBE_CLIENT);
}

} // namespace

Relay::Relay(Kernel &kernel, Gate &gate, const std::shared_ptr<asio::io_context> &loop)
    : context_{kernel, gate, loop, RelayNetwork(kernel.program_descriptor("relay_return"))}, frames_(context_.network),
      frames_ready_(*loop, checked(dup(frames_.descriptor()), "watch for held packets")), tidy_timer_(*loop) {
    kernel.settings().relay_ifindex = context_.network.host_ifindex();
    await_frames();
    tidy();
}

Relay::~Relay() { context_.kernel.settings().relay_ifindex = 0; }

void Relay::await_frames() {
    frames_ready_.async_wait(asio::posix::descriptor_base::wait_read, [this](const std::error_code &error) {
        if (error) return;
        await_frames();
        read_frames();
    });
}

void Relay::read_frames() {
    for (size_t count = 0; count < frames_per_turn; count++) {
        std::optional<HeldFrame> frame = frames_.receive();
        if (!frame) break;
        accept(std::move(*frame));
    }
    for (const FlowHandle &flow : std::exchange(queueing_, {})) flow.run(shared::OPERATION_STOP_QUEUEING);
}

void Relay::accept(HeldFrame frame) {
    const shared::frame_kind kind = frame.kind;
    if (kind == shared::FRAME_OBSERVED) {
        const auto record = FlowHandle::find(context_.kernel, frame.flow);
        return context_.gate.observe(frame.payload(), peer_of(frame.flow, record.value_or(shared::flow_record{})));
    }
    HoldPointer &slot = holds_[frame.flow];
    const bool is_new = !slot;
    if (is_new) {
        const SplitBudget::Client client{frame.flow.client,
                                         context_.gate.terms_for({.flow = frame.flow}).trusted_proxy};
        slot = std::make_shared<Hold>(
            Hold{.key = frame.flow, .client = client, .timer = asio::steady_timer(*context_.loop)});
    }
    const HoldPointer hold = slot;
    keep(*hold, std::move(frame));

    if (hold->is_parked) return;
    if (kind == shared::FRAME_PARKED) return park(hold);
    if (kind == shared::FRAME_EARLIER_PIECE) return attempt_later(hold);
    if (is_new) attempt(hold);
}

// A frame that is not kept is a lost packet, which its sender repeats.
void Relay::keep(Hold &hold, HeldFrame frame) {
    const bool is_repeat = std::ranges::any_of(hold.frames, [&](const HeldFrame &kept) {
        return kept.kind == frame.kind && kept.seq == frame.seq && kept.payload_length == frame.payload_length;
    });
    if (is_repeat || hold.frames.size() >= frames_per_hold || !budget_.take_bytes(hold.client, frame.bytes.size()))
        return;
    hold.bytes += frame.bytes.size();
    hold.frames.push_back(std::move(frame));
}

void Relay::park(const HoldPointer &hold) {
    const auto record = FlowHandle::find(context_.kernel, hold->key);
    if (!record) return replay(hold, std::nullopt);
    std::string head;
    for (const HeldFrame &frame : hold->frames) head += frame.payload();

    hold->is_parked = true;
    hold->timer.cancel();
    const FlowHandle flow(context_.kernel, hold->key, record->state.id);
    context_.gate.prepare(head, peer_of(hold->key, *record),
                          [this, flow, weak = std::weak_ptr(hold), loop = context_.loop] {
                              asio::post(*loop, [this, flow, weak] {
                                  const HoldPointer parked = weak.lock();
                                  if (!parked) return;
                                  flow.run(shared::OPERATION_RESUME);
                                  replay(parked, flow);
                                  read_frames();
                              });
                          });
}

void Relay::attempt(const HoldPointer &hold) {
    const auto record = FlowHandle::find(context_.kernel, hold->key);
    if (!record) return replay(hold, std::nullopt);
    const shared::flow_state &state = record->state;
    const FlowHandle flow(context_.kernel, hold->key, state.id);

    if (state.owner != shared::OWNER_HELD) return replay(hold, flow);
    if (needs_no_split(state)) {
        flow.run(shared::OPERATION_RESUME);
        return replay(hold, flow);
    }
    if (shared::can_split(&state) && split(*hold, flow, *record)) return replay(hold, flow);
    if (hold->attempts == attempt_to_probe && state.response.phase <= shared::PHASE_HEAD)
        ask_for_acknowledgements(flow, state);
    attempt_later(hold);
}

void Relay::attempt_later(const HoldPointer &hold) {
    hold->timer.expires_after(first_retry * (1 << std::min(hold->attempts++, retry_doublings)));
    hold->timer.async_wait([this, weak = std::weak_ptr(hold)](const std::error_code &error) {
        const HoldPointer waiting = weak.lock();
        if (error || !waiting || waiting->is_parked) return;
        attempt(waiting);
        if (!queueing_.empty()) read_frames();
    });
}

bool Relay::split(const Hold &hold, const FlowHandle &flow, const shared::flow_record &record) {
    end_session(hold.key); // one that has rejoined and not yet noticed still has the ports
    if (!budget_.take_session(hold.client, boot_clock_us())) return false;
    Relayed &relayed = sessions_[hold.key];
    relayed.client = hold.client;
    try {
        const auto session =
            std::make_shared<Session>(context_, flow, record, [this, key = hold.key] { end_session(key); });
        relayed.session = session;
        if (session->start(record)) return true;
    } catch (const std::exception &error) {
        if (std::exchange(last_failure_, error.what()) != error.what()) {
            log_warning("a connection is waiting because it cannot be split: " + last_failure_);
        }
    }
    end_session(hold.key);
    return false;
}

// Ends the hold. With no flow, its packets are thrown away.
void Relay::replay(const HoldPointer &hold, const std::optional<FlowHandle> &flow) {
    holds_.erase(hold->key);
    budget_.release_bytes(hold->client, hold->bytes);
    if (!flow) return;
    for (HeldFrame &frame : hold->frames) frames_.replay(std::move(frame));
    queueing_.push_back(*flow);
}

void Relay::end_session(const shared::flow_key &key) {
    if (const auto entry = sessions_.extract(key)) budget_.release_session(entry.mapped().client);
}

std::vector<std::shared_ptr<Session>> Relay::all_sessions() const {
    std::vector<std::shared_ptr<Session>> all;
    all.reserve(sessions_.size());
    for (const auto &[key, relayed] : sessions_) all.push_back(relayed.session);
    return all;
}

void Relay::drain() {
    context_.draining = true;
    for (const auto &session : all_sessions()) session->review();
}

// A flow that is only held has lost nothing: its packets pass now, or when they are sent again.
void Relay::reset_all() {
    for (const auto &session : all_sessions()) session->abort();
    while (!holds_.empty()) {
        const HoldPointer hold = holds_.begin()->second;
        const auto record = FlowHandle::find(context_.kernel, hold->key);
        const FlowHandle flow(context_.kernel, hold->key, record ? record->state.id : 0);
        flow.run(shared::OPERATION_RESUME);
        replay(hold, flow);
        flow.run(shared::OPERATION_STOP_QUEUEING);
    }
}

void Relay::tidy() {
    context_.kernel.beat();
    budget_.forget_idle(boot_clock_us());
    tidy_timer_.expires_after(250ms);
    tidy_timer_.async_wait([this](const std::error_code &error) {
        if (!error) tidy();
    });
}

} // namespace penstock
