// IP addresses and networks as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "penstock/address.h"

namespace penstock {

struct Network {
    shared::address first;
    unsigned prefix = 128; // of all 128 bits, so 96 more than an IPv4 network is written with
};

std::optional<shared::address> parse_address(std::string_view text);

// "10.0.0.0/8", "2001:db8::/32" or one address. Bits past the prefix are cleared. Throws std::invalid_argument.
Network parse_network(std::string_view text);

std::string address_text(const shared::address &address);

// As it stands in a key: "192.0.2.7" or "2001:db8::/64".
std::string subscriber_text(const shared::address &address);

// Reads that, or any address of the subscriber.
std::optional<shared::address> parse_subscriber(std::string_view text);

} // namespace penstock
