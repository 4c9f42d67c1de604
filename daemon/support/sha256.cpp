// SHA-256, for whatever every host must compute alike.
#include "daemon/support/sha256.h"

#include <endian.h>
#include <openssl/sha.h>

#include "penstock/portable.h"

namespace penstock {

Sha256 sha256(std::string_view bytes) {
    Sha256 digest{};
    SHA256(reinterpret_cast<const unsigned char *>(bytes.data()), bytes.size(), digest.data());
    return digest;
}

std::uint64_t leading_word(const Sha256 &digest) { return be64toh(shared::load_word(digest.data())); }

std::string hex_text(const Sha256 &digest) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text;
    for (const std::uint8_t byte : digest) text += {digits[byte >> 4], digits[byte & 15]};
    return text;
}

} // namespace penstock
