// The public keys of a JWKS document, and the signature check.
#include "daemon/identity/jwks.h"

#include <cjose/cjose.h>

#include <map>
#include <nlohmann/json.hpp>

#include "daemon/identity/claims.h"
#include "daemon/identity/names.h"
#include "daemon/support/printable.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

using nlohmann::json;

constexpr size_t named_keys_max = 16;
constexpr size_t modulus_bytes_min = 62; // the shortest that can hold a SHA-256 with its padding

// The accepted algorithms, and the curve that each needs. RSA needs none.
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

// Why no token could be verified with this key. Empty if its members give no such reason.
std::string fault_of(const json &key) {
    if (!key.is_object()) return "it is not a JSON object";
    const auto member = [&](const char *name) { return text_member(key, name); };
    const auto its = [&](const char *name) {
        return member(name).empty() ? "it has no " + in_quotes(name)
                                    : "its " + std::string(name) + " is " + in_quotes(abridged(member(name), 40));
    };
    if (!member("use").empty() && member("use") != "sig") return its("use") + ", not \"sig\"";
    const bool is_rsa = member("kty") == "RSA";
    if (!is_rsa && member("kty") != "EC") return its("kty") + ", and only RSA and EC keys are supported";
    if (!is_rsa && !widths_by_curve.contains(member("crv"))) {
        return its("crv") + ", and only P-256, P-384 and P-521 are supported";
    }
    for (const char *name : {is_rsa ? "n" : "x", is_rsa ? "e" : "y"}) {
        if (member(name).empty()) return its(name);
    }
    if (is_rsa && member("n").size() * 3 / 4 < modulus_bytes_min) return "its n is too short for any signature";
    if (member("alg").empty()) return {};
    const auto curve = curves_by_algorithm.find(member("alg"));
    if (curve == curves_by_algorithm.end()) return its("alg") + ", and only RS, PS and ES signatures are supported";
    return curve->second == (is_rsa ? "" : member("crv")) ? "" : its("alg") + ", which needs another kind of key";
}

std::string name_of(const json &key, size_t number) {
    const std::string id = text_member(key, "kid");
    return "key " + (id.empty() ? "number " + std::to_string(number) : in_quotes(id));
}

// The key as JSON, with only the members that make up a public key.
std::string public_part(const json &key) {
    const auto member = [&](const char *name) { return text_member(key, name); };
    if (member("kty") == "RSA") return json{{"kty", "RSA"}, {"n", member("n")}, {"e", member("e")}}.dump();
    const size_t width = widths_by_curve.at(member("crv"));
    return json{
        {"kty", "EC"}, {"crv", member("crv")}, {"x", at_width(member("x"), width)}, {"y", at_width(member("y"), width)}}
        .dump();
}

} // namespace

bool is_accepted_algorithm(std::string_view algorithm) { return curves_by_algorithm.contains(algorithm); }

Jwks::Jwks(std::string_view document) {
    const json parsed = parse_json(document);
    const auto listed = parsed.find("keys");
    if (listed == parsed.end() && parsed.contains("jwks_uri"))
        throw std::runtime_error("it is a discovery document, whose jwks_uri is the JWKS");
    if (listed == parsed.end() || !listed->is_array())
        throw std::runtime_error("it is not JSON with a list of \"keys\"");
    size_t number = 0;
    for (const json &entry : *listed) {
        number++;
        std::string fault = fault_of(entry);
        const std::string part = fault.empty() ? public_part(entry) : "";
        cjose_jwk_t *jwk = part.empty() ? nullptr : cjose_jwk_import(part.data(), part.size(), nullptr);
        if (!jwk) {
            if (fault.empty()) fault = "its numbers are not a valid public key in base64url";
            if (skipped_.size() < named_keys_max) {
                skipped_.push_back(
                    {printable(name_of(entry, number) + ": " + fault), text_member(entry, "use") == "enc"});
            }
            continue;
        }
        keys_.push_back({.jwk = {jwk, cjose_jwk_release},
                         .id = text_member(entry, "kid"),
                         .algorithm = text_member(entry, "alg"),
                         .curve = text_member(entry, "kty") == "EC" ? text_member(entry, "crv") : "",
                         .tag = tag_of(sha256(part + text_member(entry, "kid") + text_member(entry, "alg")))});
    }
    if (const size_t unnamed = number - keys_.size() - skipped_.size()) {
        skipped_.push_back({std::to_string(unnamed) + " more that cannot be used", false});
    }
    if (!keys_.empty()) return;
    std::string problem = "it holds no RSA or EC key for signatures";
    for (const SkippedKey &key : skipped_) problem += " (" + key.text + ")";
    throw std::runtime_error(problem);
}

std::string skipped_key_warning(const Jwks::SkippedKey &key) {
    return "skipped in the JWKS: " + key.text +
           (key.is_for_encryption ? "" : "; tokens that it signed are limited by address, so correct or replace it");
}

std::string unusable_jwks_error(const std::string &file, const std::string &cause) {
    return "the jwks " + file + " cannot be used: " + cause +
           "; save the issuer's JWKS document there, or give its URL";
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
