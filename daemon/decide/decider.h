// Turns a request into a verdict: finds out who is calling, and has the kernel charge them.
#pragma once

#include <functional>
#include <memory>

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/maps.h"
#include "daemon/decide/request.h"
#include "daemon/decide/verdict.h"

namespace penstock {

class Fleet;
class Identities;
struct RequestAttributes;

// Thread-safe, and never blocks. A callback runs exactly once: before the call returns if there is nothing to wait for,
// otherwise later and on any thread. No argument has to outlive its call.
class Decider {
public:
    using Callback = std::function<void(Verdict)>;

    Decider(const Maps &maps, const shared::settings &settings, const LimitClock &clock, ControlProgram &control,
            const ActivePolicy &active_policy, Identities &identities, Fleet &fleet);

    // The policy that is in force.
    std::shared_ptr<const shared::policy> policy() const;

    // Every request is counted once: by the kernel if a limit decides it, and otherwise here.
    void decide(const Request &request, Callback done) { decide(request, true, std::move(done)); }

    // Resolves the token and waits for leases, so that the kernel can decide a parked request by itself. Charges
    // nothing.
    void prepare(const Request &request, std::function<void()> done);

    // Charges a request that has already passed in observe mode.
    void observe(const Request &request) {
        decide(request, false, [](const Verdict &) {});
    }
    void count_would_reject(const Peer &peer, shared::rejection reason);
    void count_unmetered(const Peer &peer, shared::unmetered reason);

private:
    // `is_relayed` is false for observe mode's copies. We never see their responses, so they get no receipt.
    void decide(const Request &request, bool is_relayed, Callback done);
    // Resolves the token, if the request's routes depend on its owner, and then calls `then`.
    void identify(const shared::policy &policy, RequestAttributes attributes,
                  std::function<void(const RequestAttributes &)> then);
    // Calls try_charge() until it gives a verdict, and waits for the fleet's leases in between.
    void charge(const RequestAttributes &attributes, bool is_relayed, const Callback &done, int waits = 0);
    // Returns nothing if the kernel lacks a balance for one of the request's buckets.
    std::optional<Verdict> try_charge(const RequestAttributes &attributes, bool is_relayed);

    const Maps &maps_;
    const shared::settings &settings_;
    const LimitClock &clock_;
    ControlProgram &control_;
    const ActivePolicy &active_policy_;
    Identities &identities_;
    Fleet &fleet_;
};

} // namespace penstock
