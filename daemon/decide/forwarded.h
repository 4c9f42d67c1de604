// Finds the client behind trusted proxies.
#pragma once

#include <span>
#include <string_view>

#include "penstock/policy.h"

namespace penstock {

bool is_trusted_proxy(const shared::policy &policy, const shared::address &address);

struct ForwardedClient {
    shared::address address;
    bool is_not_first_hop = false; // X-Forwarded-For has entries to the left of `address`
};

// Starts at `nearest`, reads the X-Forwarded-For values from right to left, and returns the first address that is not
// trusted. If the entries run out first, or one is not an address, the last trusted address is taken for the client.
ForwardedClient client_behind_proxies(const shared::policy &policy, shared::address nearest,
                                      std::span<const std::string_view> forwarded_for);

} // namespace penstock
