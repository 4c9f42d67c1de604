// Turns a request into a verdict.
#include "daemon/decide/decider.h"

#include <arpa/inet.h>

#include <algorithm>

#include "daemon/decide/request_attributes.h"
#include "daemon/fleet/fleet.h"
#include "daemon/identity/identities.h"

namespace penstock {
namespace {

// Recalling other hosts' leases takes far fewer waits. A request uses them all only if the kernel is out of memory.
constexpr int lease_waits_max = 500;

// Whether the policy no longer names the connection's port or interface.
bool is_leaving(const Maps &maps, const shared::settings &settings, const Peer &peer) {
    if (read_shared(settings.ports[ntohs(peer.flow.server_port)]) == shared::PORT_LEAVING) return true;
    return std::ranges::any_of(settings.leaving_interfaces, [&](const uint32_t &entry) {
        const uint32_t index = read_shared(entry);
        const auto flow = index ? maps.flows.find(peer.flow) : std::nullopt;
        return flow && flow->record.tracking.ifindex == index;
    });
}

} // namespace

Decider::Decider(const Maps &maps, const shared::settings &settings, const LimitClock &clock, ControlProgram &control,
                 const ActivePolicy &active_policy, Identities &identities, Fleet &fleet)
    : maps_(maps), settings_(settings), clock_(clock), control_(control), active_policy_(active_policy),
      identities_(identities), fleet_(fleet) {}

std::shared_ptr<const shared::policy> Decider::policy() const {
    auto generation = active_policy_.generation();
    const shared::policy *policy = generation->block.get();
    return {std::move(generation), policy};
}

void Decider::decide(const Request &request, bool is_relayed, Callback done) {
    const Peer &peer = request.peer;
    if (const bool serving = read_shared(settings_.serving); !serving || is_leaving(maps_, settings_, peer)) {
        count_unmetered(peer, serving ? shared::UNMETERED_LEFT_POLICY : shared::UNMETERED_STOPPED);
        return done({});
    }
    const auto current = policy();
    if (std::optional<RequestAttributes> attributes = read_request_attributes(*current, request)) {
        identify(*current, std::move(*attributes),
                 [this, is_relayed, done = std::move(done)](const RequestAttributes &identified) {
                     charge(identified, is_relayed, done);
                 });
    } else if (!is_relayed || read_shared(settings_.observing)) {
        count_would_reject(peer, shared::REJECTED_AMBIGUOUS);
        done({});
    } else {
        control_.run(shared::OPERATION_COUNT_REJECTED, peer.flow, peer.flow_id, shared::REJECTED_AMBIGUOUS);
        done({.kernel = {.outcome = shared::OUTCOME_AMBIGUOUS},
              .rejection = shared::REJECTED_AMBIGUOUS,
              .decided_at = clock_.now()});
    }
}

void Decider::prepare(const Request &request, std::function<void()> done) {
    const auto current = policy();
    std::optional<RequestAttributes> attributes = read_request_attributes(*current, request);
    if (!attributes) return done();
    identify(*current, std::move(*attributes),
             [this, done = std::move(done)](const RequestAttributes &) { fleet_.await_leases(done); });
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
        if (identity.org_length == 0) identity = found; // an org that a trusted proxy names overrides the token's
        identity.fingerprint = found.fingerprint;
        then(attributes);
    };
    identities_.resolve(token, client, std::move(resolved));
}

void Decider::charge(const RequestAttributes &attributes, bool is_relayed, const Callback &done, int waits) {
    if (std::optional<Verdict> verdict = try_charge(attributes, is_relayed)) return done(std::move(*verdict));
    if (waits == lease_waits_max) {
        count_unmetered(attributes.peer, shared::UNMETERED_NO_BALANCE);
        return done({});
    }
    fleet_.await_leases(
        [this, attributes, is_relayed, done, waits] { charge(attributes, is_relayed, done, waits + 1); });
}

std::optional<Verdict> Decider::try_charge(const RequestAttributes &attributes, bool is_relayed) {
    Verdict verdict;
    auto fill = [&](shared::command &command) {
        command.has_flow = command.keeps_receipt = is_relayed;
        command.flow = attributes.peer.flow;
        command.flow_id = attributes.peer.flow_id;
        command.request = attributes.request;
        for (const NormalForm &form : attributes.forms) attributes.fill(command.forms[command.count++], form);
    };
    auto read = [&](const shared::command &command) {
        verdict.kernel = command.verdict;
        // The policy cannot change while a command runs, so this is the one that decided.
        if (command.verdict.outcome != shared::OUTCOME_PASS) verdict.policy = policy();
    };
    if (!control_.run(shared::OPERATION_DECIDE, fill, read)) {
        control_.run(is_relayed ? shared::OPERATION_COUNT_REJECTED : shared::OPERATION_COUNT_WOULD_REJECT,
                     attributes.peer.flow, attributes.peer.flow_id, shared::REJECTED_RELAY_FAILED);
        return Verdict{.kernel = {.outcome = shared::OUTCOME_DROP}, .rejection = shared::REJECTED_RELAY_FAILED};
    }
    const shared::outcome outcome = verdict.kernel.outcome;
    if (outcome == shared::OUTCOME_NEEDS_DAEMON) return std::nullopt;
    // A connection that was split in enforce mode can still be here in observe mode, where every request passes.
    if (read_shared(settings_.observing))
        return Verdict{.kernel = {.receipt = verdict.kernel.receipt, .holds_slots = verdict.kernel.holds_slots}};
    if (outcome == shared::OUTCOME_PASS) return verdict;

    if (outcome == shared::OUTCOME_AMBIGUOUS) verdict.rejection = shared::REJECTED_AMBIGUOUS;
    verdict.cors_origin = attributes.cors_origin(*verdict.policy);
    verdict.decided_at = clock_.now();
    return verdict;
}

} // namespace penstock
