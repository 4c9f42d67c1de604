// Turns a request head into a decision.
#include "daemon/decide/decider.h"

#include <arpa/inet.h>

#include <algorithm>

#include "daemon/decide/forwarded.h"
#include "daemon/decide/request_attributes.h"
#include "daemon/fleet/fleet.h"
#include "daemon/identity/identities.h"
#include "daemon/relay/replies.h"

namespace penstock {
namespace {

using Action = Decision::Action;

// Far more than the recall of other hosts' leases takes. Only a kernel that is out of memory comes this far.
constexpr int lease_waits_max = 500;

Decision bad_request(shared::instant now) {
    return {.action = Action::reply_and_close, .reply = rejection_reply(shared::REJECTED_AMBIGUOUS, now)};
}

// Whether the policy no longer names the connection's port or interface.
bool is_leaving(const Maps &maps, const shared::settings &settings, const Peer &peer) {
    if (settings.ports[ntohs(peer.flow.server_port)] == shared::PORT_LEAVING) return true;
    return std::ranges::any_of(settings.leaving_interfaces, [&](uint32_t index) {
        const auto flow = index ? maps.flows.find(peer.flow) : std::nullopt;
        return flow && flow->record.tracking.ifindex == index;
    });
}

std::optional<RequestAttributes> read_request_attributes(const shared::policy &policy, std::string_view head_bytes,
                                                         const Peer &peer) {
    std::optional<Head> head = parse_head(head_bytes);
    return head ? read_request_attributes(policy, *head, peer) : std::nullopt;
}

std::optional<Decision> decision_from(const shared::policy &policy, const shared::verdict &verdict,
                                      const RequestAttributes &attributes, shared::instant now) {
    switch (verdict.outcome) {
    case shared::OUTCOME_PASS:
        return Decision{
            .rate_headers = verdict.rate_headers, .receipt = verdict.receipt, .holds_slots = verdict.holds_slots};
    case shared::OUTCOME_DROP:
        return Decision{.action = Action::drop};
    case shared::OUTCOME_AMBIGUOUS:
        return bad_request(now);
    case shared::OUTCOME_NEEDS_DAEMON:
        return std::nullopt;
    default:
        return Decision{.action = attributes.persistence == shared::PERSISTENCE_CLOSE ? Action::reply_and_close
                                                                                      : Action::reply,
                        .reply = reply_for(policy, verdict, attributes, now)};
    }
}

} // namespace

Decider::Decider(const Maps &maps, const shared::settings &settings, const LimitClock &clock, ControlProgram &control,
                 const ActivePolicy &active_policy, Identities &identities, Fleet &fleet)
    : maps_(maps), settings_(settings), clock_(clock), control_(control), active_policy_(active_policy),
      identities_(identities), fleet_(fleet) {}

Terms Decider::terms_for(const Peer &peer) const {
    const auto generation = active_policy_.generation();
    return {.trusted_proxy = is_trusted_proxy(*generation->block, peer.flow.client),
            .passes_http2 = generation->block->passes_http2,
            .clock = [this] { return clock_.now(); }};
}

void Decider::decide(const Head &head, const Peer &peer, std::function<void(Decision)> done) {
    decide(head, peer, true, std::move(done));
}

void Decider::decide(const Head &head, const Peer &peer, bool has_flow, std::function<void(Decision)> done) {
    if (const bool serving = settings_.serving; !serving || is_leaving(maps_, settings_, peer)) {
        count_unmetered(peer, serving ? shared::UNMETERED_LEFT_POLICY : shared::UNMETERED_STOPPED);
        return done({});
    }
    const auto generation = active_policy_.generation();
    std::optional<RequestAttributes> attributes = read_request_attributes(*generation->block, head, peer);
    if (attributes) {
        identify(*generation->block, std::move(*attributes),
                 [this, has_flow, done = std::move(done)](const RequestAttributes &known) {
                     conclude(known, has_flow, done);
                 });
    } else if (!has_flow || settings_.observing) {
        count_would_reject(peer, shared::REJECTED_AMBIGUOUS);
        done({});
    } else {
        control_.run(shared::OPERATION_COUNT_REJECTED, peer.flow, peer.flow_id, shared::REJECTED_AMBIGUOUS);
        done(bad_request(clock_.now()));
    }
}

void Decider::prepare(std::string_view head_bytes, const Peer &peer, std::function<void()> done) {
    const auto generation = active_policy_.generation();
    std::optional<RequestAttributes> attributes = read_request_attributes(*generation->block, head_bytes, peer);
    if (!attributes) return done();
    identify(*generation->block, std::move(*attributes),
             [this, done = std::move(done)](const RequestAttributes &) { fleet_.await_leases(done); });
}

void Decider::observe(std::string_view head_bytes, const Peer &peer) {
    const std::optional<Head> head = parse_head(head_bytes);
    if (!head) return count_would_reject(peer, shared::REJECTED_MALFORMED);
    decide(*head, peer, false, [](const Decision &) {});
}

void Decider::count_would_reject(const Peer &peer, shared::rejection reason) {
    control_.run(shared::OPERATION_COUNT_WOULD_REJECT, peer.flow, peer.flow_id, reason);
}

void Decider::count_unmetered(const Peer &peer, shared::unmetered reason) {
    control_.run(shared::OPERATION_COUNT_UNMETERED, peer.flow, peer.flow_id, reason);
}

void Decider::identify(const shared::policy &policy, RequestAttributes attributes,
                       std::function<void(const RequestAttributes &)> then) {
    if (!attributes.needs_identity(policy)) return then(attributes);
    const std::string token = std::move(attributes.token);
    const shared::address client = attributes.request.client;
    auto resolved = [attributes = std::move(attributes),
                     then = std::move(then)](const shared::identity &found) mutable {
        shared::identity &identity = attributes.request.identity;
        if (identity.org_length == 0) identity = found; // a trusted proxy's word comes first
        identity.fingerprint = found.fingerprint;
        then(attributes);
    };
    identities_.resolve(token, client, std::move(resolved));
}

void Decider::conclude(const RequestAttributes &attributes, bool has_flow, const std::function<void(Decision)> &done,
                       int waits) {
    if (std::optional<Decision> decision = charge(attributes, has_flow)) return done(std::move(*decision));
    if (waits == lease_waits_max) {
        count_unmetered(attributes.peer, shared::UNMETERED_NO_BALANCE);
        return done({});
    }
    fleet_.await_leases([this, attributes, has_flow, done, waits] { conclude(attributes, has_flow, done, waits + 1); });
}

std::optional<Decision> Decider::charge(const RequestAttributes &attributes, bool has_flow) {
    shared::verdict verdict{};
    std::shared_ptr<const Generation> generation; // the one that decided, which the reply must quote
    auto fill = [&](shared::command &command) {
        command.has_flow = command.keeps_receipt = has_flow;
        command.flow = attributes.peer.flow;
        command.flow_id = attributes.peer.flow_id;
        command.request = attributes.request;
        for (const NormalForm &form : attributes.forms) attributes.fill(command.forms[command.count++], form);
    };
    auto read = [&](const shared::command &command) {
        verdict = command.verdict;
        generation = active_policy_.generation();
    };
    if (!control_.run(shared::OPERATION_DECIDE, fill, read)) {
        control_.run(has_flow ? shared::OPERATION_COUNT_REJECTED : shared::OPERATION_COUNT_WOULD_REJECT,
                     attributes.peer.flow, attributes.peer.flow_id, shared::REJECTED_RELAY_FAILED);
        return Decision{.action = Action::drop};
    }
    // The mode may have changed since the connection was split.
    if (settings_.observing && verdict.outcome != shared::OUTCOME_NEEDS_DAEMON)
        return Decision{.receipt = verdict.receipt, .holds_slots = verdict.holds_slots};
    return decision_from(*generation->block, verdict, attributes, clock_.now());
}

} // namespace penstock
