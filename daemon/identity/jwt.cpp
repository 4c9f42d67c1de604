// Takes a JWT apart, without believing any of it.
#include "daemon/identity/jwt.h"

#include <cjose/base64.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "daemon/identity/claims.h"

namespace penstock {
namespace {

// Empty if `text` is not base64url.
std::string decoded(std::string_view text) {
    uint8_t *bytes = nullptr;
    size_t length = 0;
    if (text.empty() || !cjose_base64url_decode(text.data(), text.size(), &bytes, &length, nullptr)) return {};
    std::string result(reinterpret_cast<const char *>(bytes), length);
    std::free(bytes);
    return result;
}

} // namespace

std::optional<Jwt> parse_jwt(std::string_view token) {
    if (std::ranges::count(token, '.') != 2) return std::nullopt;
    const size_t first_dot = token.find('.');
    const size_t last_dot = token.rfind('.');
    const nlohmann::json header = parse_json(decoded(token.substr(0, first_dot)));
    if (text_member(header, "alg").empty()) return std::nullopt;
    std::string_view signature = token.substr(last_dot + 1);
    for (int padding = 0; padding < 2 && signature.ends_with('='); padding++) signature.remove_suffix(1);
    return Jwt{.whole = token,
               .signed_part = token.substr(0, last_dot),
               .signature = signature,
               .algorithm = text_member(header, "alg"),
               .key_id = text_member(header, "kid"),
               .has_critical_extensions = header.contains("crit"),
               .claims = decoded(token.substr(first_dot + 1, last_dot - first_dot - 1))};
}

} // namespace penstock
