// Finds the client behind trusted proxies.
#pragma once

#include <span>
#include <string_view>

#include "penstock/policy.h"

namespace penstock {

bool is_trusted_proxy(const shared::policy &policy, const shared::address &address);

struct ForwardedClient {
    shared::address address;
    bool is_not_first_hop = false; // there are entries before it
};

// Goes from `nearest` leftwards through the values of the X-Forwarded-For lines, to the first address that is not
// trusted. If the entries run out first, or one is no address, the last trusted one stands for the client.
ForwardedClient client_behind_proxies(const shared::policy &policy, shared::address nearest,
                                      std::span<const std::string_view> forwarded_for);

} // namespace penstock
