// All that a decision needs to know of a request, read from its head as a policy says.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/decide/peer.h"
#include "daemon/http/head.h"
#include "daemon/policy/normal_forms.h"

namespace penstock {

struct RequestAttributes {
    Peer peer;
    shared::request request{}; // its identity has only what a trusted proxy says
    std::string token;         // empty for none
    std::vector<NormalForm> forms;
    bool accepts_stream = false;

    // For a reply of ours.
    std::string target, origin;
    shared::persistence persistence = shared::PERSISTENCE_IMPLIED;
    bool head_only = false;

    void fill(shared::normal_form &out, const NormalForm &form) const;
    // Whether the decision depends on whose the token is.
    bool needs_identity(const shared::policy &policy) const;
};

// Nothing if the request is ambiguous, which calls for a 400.
std::optional<RequestAttributes> read_request_attributes(const shared::policy &policy, const Head &head,
                                                         const Peer &peer);

} // namespace penstock
