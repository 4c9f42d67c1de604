// Splits and decodes a JWT, without verifying it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace penstock {

// The views point into the token's text.
struct Jwt {
    std::string_view whole;
    std::string_view signed_part; // the same in every valid spelling of the token
    std::string_view signature;   // in base64url, without padding
    std::string algorithm, key_id;
    bool has_critical_extensions = false;
    std::string claims; // meant to be JSON
};

// Empty if `text` is not base64url.
std::string from_base64url(std::string_view text);
std::string to_base64url(std::string_view bytes);

// Nothing unless the token is three parts, of which the first is a JOSE header.
std::optional<Jwt> parse_jwt(std::string_view token);

} // namespace penstock
