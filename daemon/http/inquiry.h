// All that a decision needs to know of a request, read from its head as a policy says.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/http/head.h"
#include "daemon/http/peer.h"
#include "daemon/policy/readings.h"

namespace penstock {

struct Inquiry {
    Peer peer;
    shared::request request{}; // its identity has only what a trusted proxy says
    std::string token;         // empty for none
    std::vector<Reading> readings;
    bool accepts_stream = false;

    // For a reply of ours.
    std::string target, origin;
    shared::persistence persistence = shared::PERSISTENCE_IMPLIED;
    bool head_only = false;

    void fill(shared::reading &out, const Reading &reading) const;
    // Whether the decision depends on whose the token is.
    bool needs_identity(const shared::policy &policy) const;
};

// Nothing if the request is ambiguous, which calls for a 400.
std::optional<Inquiry> read_inquiry(const shared::policy &policy, const Head &head, const Peer &peer);

} // namespace penstock
