// SHA-256, for whatever every host must compute alike.
#include "daemon/support/sha256.h"

#include <endian.h>
#include <fmt/format.h>
#include <openssl/sha.h>

#include "penstock/portable.h"

namespace penstock {

Sha256 sha256(std::string_view bytes) {
    Sha256 digest{};
    SHA256(reinterpret_cast<const unsigned char *>(bytes.data()), bytes.size(), digest.data());
    return digest;
}

std::uint64_t leading_word(const Sha256 &digest) { return be64toh(shared::load_word(digest.data())); }

std::string hex_text(const Sha256 &digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

} // namespace penstock
