// What tokens and organisations are known by.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "penstock/verdict.h"

namespace penstock {

using Sha256 = std::array<unsigned char, 32>;

Sha256 sha256(std::string_view bytes);
std::string to_hex(const Sha256 &digest);
std::optional<Sha256> parse_sha256(std::string_view hex);

// The first eight bytes, big-endian.
__u64 fingerprint_of(const Sha256 &digest);
// As it stands in a key: 16 hexadecimal digits.
std::string fingerprint_text(__u64 fingerprint);

// An organisation as the kernel knows it: its name, or for one over ORG_MAX bytes the beginning and the SHA-256 of it.
std::string bounded_org(std::string_view org);
// Puts bounded_org(org) in `identity`.
void set_org(shared::identity &identity, std::string_view org);

} // namespace penstock
