// The public keys of a JWKS document, and the signature check.
#pragma once

#include <linux/types.h>

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/identity/jwt.h"

struct _cjose_jwk_int;

namespace penstock {

// RS, PS or ES with 256, 384 or 512. With any other, the public keys would not prove who wrote a token.
bool is_accepted_algorithm(std::string_view algorithm);

class Jwks {
public:
    Jwks() = default;
    // Skips keys that are not for such signatures. Throws if that leaves none, or the text is not a JWKS.
    explicit Jwks(std::string_view document);

    // The tag of the key that signed it.
    std::optional<__u32> verify(const Jwt &jwt) const;

    // A tag stays the same for as long as its key does.
    std::set<__u32> tags() const;
    bool empty() const { return keys_.empty(); }

private:
    struct Key {
        std::shared_ptr<_cjose_jwk_int> jwk;
        std::string id, algorithm, curve; // each may be empty; only an RSA key has no curve
        __u32 tag;

        bool suits(const Jwt &jwt) const;
    };

    std::vector<Key> keys_;
};

} // namespace penstock
