// Turns a request head into a decision.
#include "daemon/http/gate.h"

#include <arpa/inet.h>

#include <algorithm>

#include "daemon/fleet/fleet.h"
#include "daemon/http/forwarded.h"
#include "daemon/http/inquiry.h"
#include "daemon/http/replies.h"
#include "daemon/identity/identities.h"
#include "daemon/kernel/kernel.h"

namespace penstock {
namespace {

using Action = Decision::Action;

// Far more than the recall of other hosts' leases takes. Only a kernel that is out of memory comes this far.
constexpr int lease_waits_max = 500;

Decision bad_request() { return {.action = Action::reply_and_close, .reply = bad_request_reply()}; }

// Whether the policy no longer names the connection's port or interface.
bool is_leaving(const Kernel &kernel, const Peer &peer) {
    const shared::settings &settings = kernel.settings();
    if (settings.ports[ntohs(peer.flow.server_port)] == shared::PORT_LEAVING) return true;
    return std::ranges::any_of(settings.leaving_interfaces, [&](uint32_t index) {
        const auto flow = index ? kernel.maps().flows.find(peer.flow) : std::nullopt;
        return flow && flow->record.state.ifindex == index;
    });
}

std::optional<Inquiry> read_inquiry(const shared::policy &policy, std::string_view head_bytes, const Peer &peer) {
    std::optional<Head> head = parse_head(head_bytes);
    return head ? read_inquiry(policy, *head, peer) : std::nullopt;
}

std::optional<Decision> decision_from(const shared::policy &policy, const shared::verdict &verdict,
                                      const Inquiry &inquiry) {
    switch (verdict.outcome) {
    case shared::OUTCOME_PASS:
        return Decision{.stamp = verdict.stamp, .may_refund = verdict.may_refund, .holds_slots = verdict.holds_slots};
    case shared::OUTCOME_DROP:
        return Decision{.action = Action::drop};
    case shared::OUTCOME_AMBIGUOUS:
        return bad_request();
    case shared::OUTCOME_NEEDS_DAEMON:
        return std::nullopt;
    default:
        return Decision{.action =
                            inquiry.persistence == shared::PERSISTENCE_CLOSE ? Action::reply_and_close : Action::reply,
                        .reply = reply_for(policy, verdict, inquiry)};
    }
}

} // namespace

Gate::Gate(Kernel &kernel, Identities &identities, Fleet &fleet)
    : kernel_(kernel), identities_(identities), fleet_(fleet) {}

Terms Gate::terms_for(const Peer &peer) const {
    const auto generation = kernel_.generation();
    return {.trusted_proxy = is_trusted_proxy(*generation->block, peer.flow.client),
            .passes_http2 = generation->block->passes_http2};
}

void Gate::decide(const Head &head, const Peer &peer, std::function<void(Decision)> done) {
    if (!kernel_.settings().serving || is_leaving(kernel_, peer)) return done({});
    const auto generation = kernel_.generation();
    std::optional<Inquiry> inquiry = read_inquiry(*generation->block, head, peer);
    if (!inquiry) return done(kernel_.settings().observing ? Decision{} : bad_request());
    identify(*generation->block, std::move(*inquiry),
             [this, done = std::move(done)](const Inquiry &identified) { conclude(identified, done); });
}

void Gate::prepare(std::string_view head_bytes, const Peer &peer, std::function<void()> done) {
    const auto generation = kernel_.generation();
    std::optional<Inquiry> inquiry = read_inquiry(*generation->block, head_bytes, peer);
    if (!inquiry) return done();
    identify(*generation->block, std::move(*inquiry),
             [this, done = std::move(done)](const Inquiry &) { fleet_.await_leases(done); });
}

void Gate::observe(std::string_view head_bytes, const Peer &peer) {
    if (is_leaving(kernel_, peer)) return;
    const auto generation = kernel_.generation();
    std::optional<Inquiry> inquiry = read_inquiry(*generation->block, head_bytes, peer);
    if (!inquiry) return;
    identify(*generation->block, std::move(*inquiry), [this](const Inquiry &identified) { charge(identified, false); });
}

void Gate::identify(const shared::policy &policy, Inquiry inquiry, std::function<void(const Inquiry &)> then) {
    if (!inquiry.needs_identity(policy)) return then(inquiry);
    const std::string token = std::move(inquiry.token);
    const shared::address client = inquiry.request.client;
    auto resolved = [inquiry = std::move(inquiry), then = std::move(then)](const shared::identity &found) mutable {
        shared::identity &identity = inquiry.request.identity;
        if (identity.org_length == 0) identity = found; // a trusted proxy's word comes first
        identity.fingerprint = found.fingerprint;
        then(inquiry);
    };
    identities_.resolve(token, client, std::move(resolved));
}

void Gate::conclude(const Inquiry &inquiry, const std::function<void(Decision)> &done, int waits) {
    std::optional<Decision> decision = charge(inquiry, true);
    if (decision || waits == lease_waits_max) return done(std::move(decision).value_or(Decision{}));
    fleet_.await_leases([this, inquiry, done, waits] { conclude(inquiry, done, waits + 1); });
}

std::optional<Decision> Gate::charge(const Inquiry &inquiry, bool has_flow) {
    shared::verdict verdict{};
    std::shared_ptr<const Generation> generation; // the one that decided, which the reply must quote
    auto fill = [&](shared::command &command) {
        command.has_flow = has_flow;
        command.flow = inquiry.peer.flow;
        command.flow_id = inquiry.peer.flow_id;
        command.request = inquiry.request;
        for (const Reading &reading : inquiry.readings) inquiry.fill(command.readings[command.count++], reading);
    };
    auto read = [&](const shared::command &command) {
        verdict = command.verdict;
        generation = kernel_.generation();
    };
    if (!kernel_.run(shared::OPERATION_DECIDE, fill, read)) return Decision{.action = Action::drop};
    // The mode may have changed since the connection was split.
    if (kernel_.settings().observing && verdict.outcome != shared::OUTCOME_NEEDS_DAEMON)
        return Decision{.may_refund = verdict.may_refund, .holds_slots = verdict.holds_slots};
    return decision_from(*generation->block, verdict, inquiry);
}

} // namespace penstock
