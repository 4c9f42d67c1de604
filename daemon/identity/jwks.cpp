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

struct Algorithm {
    std::string_view curve;      // empty for RSA
    size_t signature_length = 0; // in base64url; with RSA, the key decides it
};

const std::map<std::string_view, Algorithm> algorithms = {
    {"RS256", {}},
    {"RS384", {}},
    {"RS512", {}},
    {"PS256", {}},
    {"PS384", {}},
    {"PS512", {}},
    {"ES256", {"P-256", 86}},
    {"ES384", {"P-384", 128}},
    {"ES512", {"P-521", 176}},
};

// cjose ignores whatever follows a "=", and zeros before an EC signature's numbers. One real token would then have
// endless spellings with which to fill the kernel's table.
bool has_regular_signature(const Jwt &jwt) {
    const size_t length = algorithms.at(jwt.algorithm).signature_length;
    return jwt.signature.find('=') == std::string_view::npos && (!length || jwt.signature.size() == length);
}

// Only what a public key consists of. Empty if it is not a whole RSA or EC key for signatures.
std::string public_part(const json &key) {
    const std::string type = text_member(key, "kty");
    const std::string use = text_member(key, "use");
    if ((type != "RSA" && type != "EC") || (!use.empty() && use != "sig")) return {};
    json part = {{"kty", type}};
    for (const char *name : type == "RSA" ? std::vector{"n", "e"} : std::vector{"crv", "x", "y"}) {
        const std::string value = text_member(key, name);
        if (value.empty()) return {};
        part[name] = value;
    }
    return part.dump();
}

} // namespace

bool is_accepted_algorithm(std::string_view algorithm) { return algorithms.contains(algorithm); }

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
    if (algorithms.at(jwt.algorithm).curve != curve) return false;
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
