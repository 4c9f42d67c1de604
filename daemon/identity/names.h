// Tokens' digests and organisations' names, in the forms that the kernel stores.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/support/sha256.h"
#include "penstock/verdict.h"

namespace penstock {

std::optional<Sha256> parse_sha256(std::string_view hex);

// A four-byte hash of a key, a token or the settings, short enough to store in each of the kernel's entries.
__u32 tag_of(const Sha256 &digest);

// Not empty, and free of control characters.
bool is_org_name(std::string_view org);
// An organisation as the kernel knows it: its name, or for one over ORG_MAX bytes the beginning and the SHA-256 of it.
std::string bounded_org(std::string_view org);
// Puts bounded_org(org) in `identity`.
void set_org(shared::identity &identity, std::string_view org);

} // namespace penstock
