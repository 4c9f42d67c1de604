// The Decider's answer about one request. It has no wire text: the protocol's own code writes any reply from it.
#pragma once

#include <memory>

#include "penstock/flow.h"
#include "penstock/reply.h"

namespace penstock {

// The default lets a request pass with no rate headers and no receipt.
struct Verdict {
    shared::verdict kernel{}; // the outcome, the rate headers and the receipt; never OUTCOME_NEEDS_DAEMON
    shared::rejection rejection = shared::REJECTED_NO; // why no limit could decide it; the Decider has counted this

    // These are set only if the request needs a reply from us.
    std::shared_ptr<const shared::policy> policy; // the one that decided, which has the body and URLs of the reply
    int cors_origin = shared::NO_ORIGIN;          // which of the policy's origins the request came from
    shared::instant decided_at{};
};

} // namespace penstock
