// Splits and decodes a JWT, without verifying it.
#include "daemon/identity/jwt.h"

#include <cjose/base64.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "daemon/identity/claims.h"

namespace penstock {
namespace {

std::string copy_and_free(void *allocated, size_t length) {
    std::string result(static_cast<const char *>(allocated), length);
    std::free(allocated);
    return result;
}

} // namespace

std::string from_base64url(std::string_view text) {
    uint8_t *bytes = nullptr;
    size_t length = 0;
    if (text.empty() || !cjose_base64url_decode(text.data(), text.size(), &bytes, &length, nullptr)) return {};
    return copy_and_free(bytes, length);
}

std::string to_base64url(std::string_view bytes) {
    char *text = nullptr;
    size_t length = 0;
    if (!cjose_base64url_encode(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(), &text, &length,
                                nullptr)) {
        throw std::bad_alloc();
    }
    return copy_and_free(text, length);
}

std::optional<Jwt> parse_jwt(std::string_view token) {
    if (std::ranges::count(token, '.') != 2) return std::nullopt;
    const size_t first_dot = token.find('.');
    const size_t last_dot = token.rfind('.');
    const nlohmann::json header = parse_json(from_base64url(token.substr(0, first_dot)));
    if (text_member(header, "alg").empty()) return std::nullopt;
    std::string_view signature = token.substr(last_dot + 1);
    for (int padding = 0; padding < 2 && signature.ends_with('='); padding++) signature.remove_suffix(1);
    return Jwt{.whole = token,
               .signed_part = token.substr(0, last_dot),
               .signature = signature,
               .algorithm = text_member(header, "alg"),
               .key_id = text_member(header, "kid"),
               .has_critical_extensions = header.contains("crit"),
               .claims = from_base64url(token.substr(first_dot + 1, last_dot - first_dot - 1))};
}

} // namespace penstock
