// Tokens' digests and organisations' names, in the forms that the kernel stores.
#include "daemon/identity/names.h"

#include <algorithm>
#include <charconv>

namespace penstock {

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

__u32 tag_of(const Sha256 &digest) { return static_cast<__u32>(leading_word(digest)); }

bool is_org_name(std::string_view org) {
    return !org.empty() && std::ranges::none_of(org, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; });
}

std::string bounded_org(std::string_view org) {
    if (org.size() <= shared::ORG_MAX) return std::string(org);
    const std::string ending = "~" + hex_text(sha256(org));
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
