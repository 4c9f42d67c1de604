// Turns a request head into a decision: finds out who is calling, and has the kernel charge them.
#pragma once

#include <functional>
#include <string_view>

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/maps.h"
#include "daemon/decide/decision.h"
#include "daemon/decide/peer.h"
#include "daemon/http/head.h"
#include "daemon/relay/observer.h"
#include "penstock/command.h"

namespace penstock {

class Fleet;
class Identities;
struct RequestAttributes;

// Thread-safe, and never blocks. A callback runs exactly once: before the call returns if nothing need be waited for,
// otherwise later and on any thread. No argument has to outlive its call.
class Decider : public Observer::Listener {
public:
    Decider(const Maps &maps, const shared::settings &settings, const LimitClock &clock, ControlProgram &control,
            const ActivePolicy &active_policy, Identities &identities, Fleet &fleet);

    Terms terms_for(const Peer &peer) const override;

    // Every request is counted once: by the kernel if it is decided, and otherwise here.
    void decide(const Head &head, const Peer &peer, std::function<void(Decision)> done);

    // Finds out what the kernel lacks to decide a parked head by itself. Charges nothing.
    void prepare(std::string_view head_bytes, const Peer &peer, std::function<void()> done);

    // Charges a request of which observe mode has sent a copy.
    void observe(std::string_view head_bytes, const Peer &peer) override;
    void count_would_reject(const Peer &peer, shared::rejection reason) override;
    void count_unmetered(const Peer &peer, shared::unmetered reason) override;

private:
    // Without `has_flow`, nothing is kept for the response.
    void decide(const Head &head, const Peer &peer, bool has_flow, std::function<void(Decision)> done);
    // Calls `then` once the caller is known as well as the request's routes need.
    void identify(const shared::policy &policy, RequestAttributes attributes,
                  std::function<void(const RequestAttributes &)> then);
    void conclude(const RequestAttributes &attributes, bool has_flow, const std::function<void(Decision)> &done,
                  int waits = 0);
    // Nothing if the fleet must be asked first.
    std::optional<Decision> charge(const RequestAttributes &attributes, bool has_flow);

    const Maps &maps_;
    const shared::settings &settings_;
    const LimitClock &clock_;
    ControlProgram &control_;
    const ActivePolicy &active_policy_;
    Identities &identities_;
    Fleet &fleet_;
};

} // namespace penstock
