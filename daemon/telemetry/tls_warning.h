// Warns of limited ports that carry TLS, which cannot be limited.
#pragma once

#include <set>
#include <string>

#include "daemon/datapath/maps.h"

namespace penstock {

std::string tls_warning(std::uint16_t port);

// Logs the warning for each port that has seen TLS and is not yet in `logged`, and adds the port there.
void log_tls_warnings(const Maps &maps, std::set<std::uint16_t> &logged);

} // namespace penstock
