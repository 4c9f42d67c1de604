// What tokens and organisations are known by.
#include "daemon/identity/names.h"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>
#include <charconv>

namespace penstock {

Sha256 sha256(std::string_view bytes) {
    Sha256 digest;
    SHA256(reinterpret_cast<const unsigned char *>(bytes.data()), bytes.size(), digest.data());
    return digest;
}

std::string to_hex(const Sha256 &digest) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string hex;
    hex.reserve(2 * digest.size());
    for (unsigned char byte : digest) {
        hex += digits[byte >> 4];
        hex += digits[byte & 15];
    }
    return hex;
}

std::optional<Sha256> parse_sha256(std::string_view hex) {
    Sha256 digest;
    if (hex.size() != 2 * digest.size()) return std::nullopt;
    const char *pair = hex.data();
    for (unsigned char &byte : digest) {
        if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
        pair += 2;
    }
    return digest;
}

__u64 fingerprint_of(const Sha256 &digest) { return __builtin_bswap64(shared::load_word(digest.data())); }

std::string fingerprint_text(__u64 fingerprint) { return fmt::format("{:016x}", fingerprint); }

std::string bounded_org(std::string_view org) {
    if (org.size() <= shared::ORG_MAX) return std::string(org);
    const std::string ending = "~" + to_hex(sha256(org));
    size_t kept = shared::ORG_MAX - ending.size();
    while (kept && (org[kept] & 0xc0) == 0x80) kept--; // not in the middle of a UTF-8 character
    return std::string(org.substr(0, kept)) + ending;
}

void set_org(shared::identity &identity, std::string_view org) {
    const std::string name = bounded_org(org);
    std::ranges::fill(identity.org, '\0');
    identity.org_length = name.copy(identity.org, sizeof(identity.org));
}

} // namespace penstock
