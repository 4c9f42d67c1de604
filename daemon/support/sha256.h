// SHA-256, for whatever every host must compute alike.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace penstock {

using Sha256 = std::array<std::uint8_t, 32>;

Sha256 sha256(std::string_view bytes);

// The first eight bytes, big-endian.
std::uint64_t leading_word(const Sha256 &digest);

std::string hex_text(const Sha256 &digest);

} // namespace penstock
