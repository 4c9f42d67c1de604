// The other end of a connection, and the terms on which it is served.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "penstock/bucket.h"
#include "penstock/flow.h"

namespace penstock {

struct Peer {
    shared::flow_key flow{};
    uint32_t flow_id = 0;
    std::optional<shared::address> proxy_source; // from a PROXY protocol header
};

// What the policy says about a connection, as opposed to its requests.
struct Terms {
    bool trusted_proxy = false;
    bool passes_http2 = false;
    std::function<shared::instant()> clock = [] { return shared::instant{}; }; // for the Date of a rejection
};

} // namespace penstock
