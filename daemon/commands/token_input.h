// Reads tokens, or their digests, from the rows of a list.
#pragma once

#include <string>

#include "daemon/support/list_reader.h"
#include "daemon/support/sha256.h"

namespace penstock {

ListFormat token_list_format();

// Both throw std::runtime_error, which names the line but never quotes it.

// Drops "Authorization:", "Bearer" or "Basic" before the token.
std::string token_in(const ListRow &row);
// In hexadecimal, alone or as sha256sum prints it.
Sha256 digest_in(const ListRow &row);

} // namespace penstock
