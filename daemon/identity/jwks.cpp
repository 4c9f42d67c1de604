// The public keys of a JWKS document, and the signature check.
#include "daemon/identity/jwks.h"

#include <cjose/cjose.h>

#include <map>
#include <nlohmann/json.hpp>

#include "daemon/identity/claims.h"
#include "daemon/identity/names.h"

namespace penstock {
namespace {

using nlohmann::json;

// RSA has no curve.
const std::map<std::string_view, std::string_view> curves_by_algorithm = {
    {"RS256", ""}, {"RS384", ""},      {"RS512", ""},      {"PS256", ""},      {"PS384", ""},
    {"PS512", ""}, {"ES256", "P-256"}, {"ES384", "P-384"}, {"ES512", "P-521"},
};

// The bytes of a coordinate, and of each half of a signature.
const std::map<std::string_view, size_t> widths_by_curve = {{"P-256", 32}, {"P-384", 48}, {"P-521", 66}};

// cjose ignores whatever follows a "=", and zeros before an EC signature's numbers. One real token would then have
// endless spellings with which to fill the kernel's table.
bool has_regular_signature(const Jwt &jwt) {
    const auto width = widths_by_curve.find(curves_by_algorithm.at(jwt.algorithm));
    if (jwt.signature.find('=') != std::string_view::npos) return false;
    return width == widths_by_curve.end() || from_base64url(jwt.signature).size() == 2 * width->second;
}

// Some issuers drop a coordinate's leading zeros or add one, and cjose takes only the exact width.
std::string at_width(const std::string &coordinate, size_t width) {
    std::string bytes = from_base64url(coordinate);
    bytes.erase(0, bytes.find_first_not_of('\0'));
    return to_base64url(std::string(width - std::min(width, bytes.size()), '\0') + bytes);
}

// Only what a public key consists of. Empty if it is not an RSA or EC key for signatures.
std::string public_part(const json &key) {
    const auto member = [&](const char *name) { return text_member(key, name); };
    if (!member("use").empty() && member("use") != "sig") return {};
    if (member("kty") == "RSA" && !member("n").empty() && !member("e").empty()) {
        return json{{"kty", "RSA"}, {"n", member("n")}, {"e", member("e")}}.dump();
    }
    const auto width = widths_by_curve.find(member("crv"));
    if (member("kty") != "EC" || width == widths_by_curve.end()) return {};
    return json{{"kty", "EC"},
                {"crv", member("crv")},
                {"x", at_width(member("x"), width->second)},
                {"y", at_width(member("y"), width->second)}}
        .dump();
}

} // namespace

bool is_accepted_algorithm(std::string_view algorithm) { return curves_by_algorithm.contains(algorithm); }

Jwks::Jwks(std::string_view document) {
    const json parsed = parse_json(document);
    const auto listed = parsed.find("keys");
    if (listed == parsed.end() || !listed->is_array())
        throw std::runtime_error("it is not JSON with a list of \"keys\"");
    for (const json &entry : *listed) {
        const std::string part = public_part(entry);
        cjose_jwk_t *jwk = part.empty() ? nullptr : cjose_jwk_import(part.data(), part.size(), nullptr);
        if (!jwk) continue;
        keys_.push_back({.jwk = {jwk, cjose_jwk_release},
                         .id = text_member(entry, "kid"),
                         .algorithm = text_member(entry, "alg"),
                         .curve = text_member(entry, "kty") == "EC" ? text_member(entry, "crv") : "",
                         .tag = tag_of(sha256(part + text_member(entry, "kid") + text_member(entry, "alg")))});
    }
    if (keys_.empty()) throw std::runtime_error("it holds no RSA or EC key for signatures");
}

bool Jwks::Key::suits(const Jwt &jwt) const {
    if (curves_by_algorithm.at(jwt.algorithm) != curve) return false;
    return (algorithm.empty() || algorithm == jwt.algorithm) && (id.empty() || jwt.key_id.empty() || id == jwt.key_id);
}

std::optional<__u32> Jwks::verify(const Jwt &jwt) const {
    if (!is_accepted_algorithm(jwt.algorithm) || !has_regular_signature(jwt)) return std::nullopt;
    const std::unique_ptr<cjose_jws_t, decltype(&cjose_jws_release)> jws(
        cjose_jws_import(jwt.whole.data(), jwt.whole.size(), nullptr), cjose_jws_release);
    if (!jws) return std::nullopt;
    for (const Key &key : keys_) {
        if (key.suits(jwt) && cjose_jws_verify(jws.get(), key.jwk.get(), nullptr)) return key.tag;
    }
    return std::nullopt;
}

std::set<__u32> Jwks::tags() const {
    std::set<__u32> tags;
    for (const Key &key : keys_) tags.insert(key.tag);
    return tags;
}

} // namespace penstock
