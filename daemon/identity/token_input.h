// Reads tokens, or their digests, from a command's input as people save and paste them.
#pragma once

#include <optional>
#include <string>

#include "daemon/support/sha256.h"

namespace penstock {

struct InputLine;

// Give it each line in turn. It gives nothing for a comment, and its errors name the line but never quote it.
class TokenInput {
public:
    // Drops quotes around the token, and "Authorization:", "Bearer" or "Basic" before it.
    std::optional<std::string> token(const InputLine &line);
    // In hexadecimal, alone or as sha256sum prints it.
    std::optional<Sha256> digest(const InputLine &line);

private:
    std::string text_of(const InputLine &line);

    bool is_utf16_ = false;
};

} // namespace penstock
