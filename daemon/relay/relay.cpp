#include "daemon/relay/relay.h"

#include <asio/post.hpp>
#include <sys/resource.h>

#include <algorithm>

#include "daemon/decide/decider.h"
#include "daemon/relay/loop.h"
#include "daemon/relay/session.h"
#include "daemon/support/log.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr size_t frames_per_turn = 256, frames_per_hold = 256;
constexpr unsigned tidies_per_sweep = 20; // forgetting idle addresses visits them all
// The programs wake a hold when its flow is ready. It also looks for itself, at first to ask for acknowledgements, and
// then in case a wake-up was lost. Each wait is four times the one before, up to 26 s.
constexpr auto first_retry = 100us;
constexpr int slowest_attempt = 9;
// A split that fails for want of memory or descriptors is tried again for about three seconds.
constexpr int attempt_after_failure = 6, failed_splits_max = 8;
// By this attempt, an acknowledgement that is missing is one that a peer is delaying.
constexpr int attempt_to_probe = 2;

Peer peer_of(const shared::flow_key &key, const shared::flow_record &record) {
    return {key, record.tracking.id,
            record.tracking.has_proxy_source ? std::optional(record.proxy_source) : std::nullopt};
}

void ask_for_acknowledgements(const FlowHandle &flow, const shared::flow_tracking &state) {
    if (state.client.next != state.app.acked + state.client_seq_offset) flow.run(shared::OPERATION_PROBE_APP);
    if (state.edit_length || state.client.acked != state.app.next + state.app_seq_offset)
        flow.run(shared::OPERATION_PROBE_CLIENT);
}

size_t descriptor_limit() {
    rlimit limit{};
    checked(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on open files");
    return limit.rlim_cur;
}

} // namespace

Relay::Relay(const Programs &programs, const shared::settings &settings, const LimitClock &clock,
             ControlProgram &control, RelayHeartbeat &heartbeat, Decider &decider,
             const std::shared_ptr<asio::io_context> &loop)
    : context_{settings,
               clock,
               control,
               heartbeat,
               decider,
               loop,
               RelayNetwork(programs.program_descriptor("relay_return"))},
      frames_(context_.network), frames_ready_(*loop, checked(dup(frames_.descriptor()), "watch for held packets")),
      tidy_timer_(*loop), turn_timer_(*loop), pair_(context_.network), budget_(descriptor_limit()), observer_(decider) {
    heartbeat.set_relay(context_.network.host_ifindex());
    context_.heartbeat.beat(); // the pair is new, and requests may come before its first probe is back
    await_frames();
    tidy();
}

Relay::~Relay() { context_.heartbeat.set_relay(0); }

Handover::Stats Relay::stats() const {
    return {.relayed = sessions_.size(),
            .held = holds_.size(),
            .held_bytes = budget_.held_bytes(),
            .waiting_for_budget = budget_.queued(),
            .dropped_frames = dropped_frames_,
            .failure = pair_.failure()};
}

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
        log_failure_of([&] { accept(std::move(*frame)); });
    }
    for (const FlowHandle &flow : std::exchange(queueing_, {}))
        log_failure_of([&] { flow.run(shared::OPERATION_STOP_QUEUEING); });
}

void Relay::accept(HeldFrame frame) {
    const shared::frame_kind kind = frame.kind;
    if (kind == shared::FRAME_OBSERVED_MORE)
        return observer_.follow(frame.flow, frame.seq, frame.payload(), context_.clock.now().now_us);
    if (kind == shared::FRAME_OBSERVED || kind == shared::FRAME_OBSERVED_FIRST) {
        const auto record = FlowHandle::find(context_.control, frame.flow);
        return observer_.begin(peer_of(frame.flow, record.value_or(shared::flow_record{})), frame.seq, frame.payload(),
                               kind == shared::FRAME_OBSERVED_FIRST, context_.clock.now().now_us);
    }
    auto found = holds_.find(frame.flow);
    const bool is_new = found == holds_.end();
    if (kind == shared::FRAME_WAKE || kind == shared::FRAME_APP_WAKE) {
        if (!is_new) wake(HoldPointer(found->second));
        return;
    }
    if (is_new) {
        const SplitBudget::Client client{frame.flow.client,
                                         context_.decider.terms_for({.flow = frame.flow}).trusted_proxy};
        Hold fresh{.key = frame.flow, .client = client, .timer = asio::steady_timer(*context_.loop)};
        found = holds_.emplace(frame.flow, std::make_shared<Hold>(std::move(fresh))).first;
    }
    const HoldPointer hold = found->second;
    const bool is_kept = keep(*hold, std::move(frame));

    if (hold->is_parked) return;
    if (kind == shared::FRAME_PARKED) return park(hold);
    if (kind == shared::FRAME_EARLIER_PIECE) return attempt_later(hold);
    // A packet that is sent again makes up for a wake-up that was lost.
    if (is_new || (!is_kept && !hold->ticket)) attempt(hold);
}

// A frame that is not kept is a lost packet, which its sender repeats.
bool Relay::keep(Hold &hold, HeldFrame frame) {
    const bool is_repeat = std::ranges::any_of(hold.frames, [&](const HeldFrame &kept) {
        return kept.kind == frame.kind && kept.seq == frame.seq && kept.payload_length == frame.payload_length;
    });
    if (is_repeat || hold.frames.size() >= frames_per_hold || !budget_.take_bytes(hold.client, frame.bytes.size()))
        return false;
    hold.bytes += frame.bytes.size();
    hold.frames.push_back(std::move(frame));
    return true;
}

// The frame can get here before its packet has had its full effect, so the waits start short again.
void Relay::wake(const HoldPointer &hold) {
    if (hold->is_parked) return;
    hold->attempts = std::min(hold->attempts, attempt_to_probe + 1);
    attempt(hold);
}

void Relay::park(const HoldPointer &hold) {
    leave_queue(*hold);
    attempt_later(hold); // in case a step below throws
    const auto record = FlowHandle::find(context_.control, hold->key);
    if (!record) return replay(hold, std::nullopt);
    std::string head;
    for (const HeldFrame &frame : hold->frames) head += frame.payload();

    const FlowHandle flow(context_.control, hold->key, record->tracking.id);
    context_.decider.prepare(head, peer_of(hold->key, *record),
                             [this, flow, weak = std::weak_ptr(hold), loop = context_.loop] {
                                 asio::post(*loop, [this, flow, weak] {
                                     const HoldPointer parked = weak.lock();
                                     if (!parked) return;
                                     parked->is_parked = false;
                                     attempt_later(parked); // in case the next line throws
                                     flow.run(shared::OPERATION_RESUME);
                                     replay(parked, flow);
                                     read_frames();
                                 });
                             });
    hold->is_parked = true;
}

void Relay::attempt(const HoldPointer &hold) {
    try {
        const auto record = FlowHandle::find(context_.control, hold->key);
        if (!record) return replay(hold, std::nullopt);
        const shared::flow_tracking &state = record->tracking;
        const FlowHandle flow(context_.control, hold->key, state.id);

        if (!shared::is_held(&state)) return replay(hold, flow);
        if (shared::needs_no_relay(&state)) {
            flow.run(shared::OPERATION_RESUME);
            return replay(hold, flow);
        }
        if (shared::can_split(&state)) return split(hold, flow, *record);
        leave_queue(*hold);
        if (hold->attempts == attempt_to_probe && state.response.phase <= shared::PHASE_HEAD)
            ask_for_acknowledgements(flow, state);
        keep_waiting(hold, flow);
    } catch (const std::exception &) {
        leave_queue(*hold);
        attempt_later(hold);
        throw;
    }
}

void Relay::attempt_later(const HoldPointer &hold) {
    hold->timer.expires_at(deadline_after(first_retry * (1 << 2 * hold->attempts)));
    hold->attempts = std::min(hold->attempts + 1, slowest_attempt);
    hold->timer.async_wait([this, weak = std::weak_ptr(hold)](const std::error_code &error) {
        const HoldPointer waiting = weak.lock();
        if (error || !waiting || waiting->is_parked) return;
        log_failure_of([&] { attempt(waiting); });
        if (!queueing_.empty()) read_frames();
    });
}

// Most holds last less than a millisecond. Only those that last longer count against the budget.
void Relay::keep_waiting(const HoldPointer &hold, const FlowHandle &flow) {
    if (!hold->is_counted && hold->attempts > attempt_to_probe) {
        hold->is_counted = budget_.take_hold(hold->client);
        if (!hold->is_counted) return give_up(hold, flow);
    }
    attempt_later(hold);
}

void Relay::give_up(const HoldPointer &hold, const FlowHandle &flow) {
    flow.run(shared::OPERATION_RESET, shared::REJECTED_RELAY_FAILED);
    replay(hold, std::nullopt);
}

void Relay::split(const HoldPointer &hold, const FlowHandle &flow, const shared::flow_record &record) {
    end_session(hold->key); // one that has rejoined and not yet noticed still has the ports
    if (!budget_.take_session(hold->client, hold->ticket, boot_clock_us())) {
        if (!hold->ticket) {
            hold->ticket = budget_.enqueue(hold->client, hold->key);
            hold->attempts = slowest_attempt;
            schedule_turn();
        }
        return keep_waiting(hold, flow);
    }
    leave_queue(*hold);
    Relayed &relayed = sessions_[hold->key];
    relayed.client = hold->client;
    try {
        const auto session =
            std::make_shared<Session>(context_, flow, record, [this, key = hold->key] { end_session(key); });
        relayed.session = session;
        if (session->start(record)) return replay(hold, flow);
        hold->attempts = std::min(hold->attempts, attempt_to_probe); // the flow has just moved on
    } catch (const std::exception &error) {
        if (std::exchange(last_failure_, error.what()) != error.what())
            log_warning("a connection cannot be split, and is reset if that lasts: " + last_failure_);
        hold->attempts = attempt_after_failure;
        hold->failed_splits++;
    }
    end_session(hold->key);
    hold->failed_splits < failed_splits_max ? keep_waiting(hold, flow) : give_up(hold, flow);
}

void Relay::leave_queue(Hold &hold) {
    if (const auto ticket = std::exchange(hold.ticket, std::nullopt)) budget_.dequeue(hold.client, *ticket);
}

// Always through the timer, since a session ends in a handler of the Poller, which must not open sockets.
void Relay::schedule_turn() {
    const auto turn = budget_.next_turn(boot_clock_us());
    if (!turn) return;
    turn_timer_.expires_after(std::chrono::microseconds(turn->wait_us));
    turn_timer_.async_wait([this](const std::error_code &error) {
        if (!error) serve_queue();
    });
}

void Relay::serve_queue() {
    if (const auto turn = budget_.next_turn(boot_clock_us()); turn && turn->wait_us == 0)
        log_failure_of([&] { attempt(HoldPointer(holds_.at(turn->flow))); });
    schedule_turn();
    if (!queueing_.empty()) read_frames();
}

// Ends the hold. With no flow, its packets are thrown away.
void Relay::replay(const HoldPointer &hold, const std::optional<FlowHandle> &flow) {
    holds_.erase(hold->key);
    hold->timer.cancel();
    leave_queue(*hold);
    if (hold->is_counted) budget_.release_hold(hold->client);
    budget_.release_bytes(hold->client, hold->bytes);
    if (!flow) return;
    for (HeldFrame &frame : hold->frames) frames_.replay(std::move(frame));
    queueing_.push_back(*flow);
}

void Relay::end_session(const shared::flow_key &key) {
    const auto entry = sessions_.extract(key);
    if (!entry) return;
    budget_.release_session(entry.mapped().client);
    schedule_turn();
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
    for (const auto &session : all_sessions()) session->abort(shared::REJECTED_RELAY_FAILED);
    while (!holds_.empty()) {
        const HoldPointer hold = holds_.begin()->second;
        const auto record = FlowHandle::find(context_.control, hold->key);
        const FlowHandle flow(context_.control, hold->key, record ? record->tracking.id : 0);
        flow.run(shared::OPERATION_RESUME);
        replay(hold, flow);
        flow.run(shared::OPERATION_STOP_QUEUEING);
    }
}

void Relay::tidy() {
    tidy_timer_.expires_after(PairMonitor::interval);
    tidy_timer_.async_wait([this](const std::error_code &error) {
        if (!error) tidy();
    });
    check_pair();
    count_lost_copies();
    observer_.expire(context_.clock.now().now_us);
    if (++tidy_count_ % tidies_per_sweep == 0) budget_.forget_idle(boot_clock_us());
    const HeadDeadlines &deadlines = context_.head_deadlines;
    while (!deadlines.empty() && deadlines.begin()->first <= context_.clock.now().now_us)
        deadlines.begin()->second->time_out_head();
}

// A held packet that finds the socket full is sent again. In observe mode it was a copy, whose request has passed.
void Relay::count_lost_copies() {
    uint64_t lost = frames_.drops();
    lost -= std::exchange(dropped_frames_, lost);
    if (!context_.settings.observing) return;
    while (lost-- > 0) context_.decider.count_unmetered({}, shared::UNMETERED_OBSERVED);
}

// The heartbeat tells the programs and `status` that the relay can serve, so it stops while the pair is broken.
void Relay::check_pair() {
    const bool worked = std::exchange(pair_works_, pair_.check());
    context_.heartbeat.set_relay(context_.network.host_ifindex());
    if (!pair_works_) return;
    context_.heartbeat.beat();
    if (worked) return;
    // Wake-ups were lost meanwhile, and the programs may have reset flows.
    for (const auto &session : all_sessions()) session->review();
    for (const auto &[key, hold] : holds_) {
        hold->attempts = std::min(hold->attempts, attempt_to_probe + 1);
        attempt_later(hold);
    }
}

} // namespace penstock
