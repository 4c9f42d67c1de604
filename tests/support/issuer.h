// An issuer of JWTs that shares no code with ours: PyJWT.
#pragma once

#include "tests/support/process.h"

namespace penstock::lab {

// A key is made when it is first named. Its name is its kind and anything after a slash, such as "RSA/old" or
// "P-521/1", and is also its `kid`.
class Issuer {
public:
    Issuer();

    std::string jwk(const std::string &key);
    std::string jwks(const std::vector<std::string> &keys);

    // `claims` and `header` are JSON. The header has the key's `kid` unless another header is given. With HS256, the
    // secret is the public key.
    std::string mint(const std::string &key, const std::string &algorithm, const std::string &claims,
                     const std::string &header = "");

private:
    std::string ask(const std::string &question);

    Process python_;
    std::size_t answered_ = 0; // bytes of its output
};

} // namespace penstock::lab
