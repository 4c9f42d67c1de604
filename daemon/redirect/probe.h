// Tries a TCP connection to each of several hosts at once, and sends nothing on it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/policy/policy.h"

namespace penstock {

enum class Probe : std::uint8_t { accepted, refused, silent, unresolved };

// By URL. Takes at most two seconds.
std::map<std::string, Probe> probe_all(const std::vector<HomeHost> &hosts);

} // namespace penstock
