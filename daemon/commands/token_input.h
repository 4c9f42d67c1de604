// Reads tokens, or their digests, from the rows of a list.
#pragma once

#include <string>

#include "daemon/support/list_reader.h"
#include "daemon/support/sha256.h"

namespace penstock {

ListFormat token_list_format();

// The next two throw std::runtime_error, which gives the line's number but never its text.

// Drops "Authorization:", "Bearer" or "Basic" before the token.
std::string token_in(const ListRow &row);
// In hexadecimal, alone or as sha256sum prints it.
Sha256 digest_in(const ListRow &row);

} // namespace penstock
