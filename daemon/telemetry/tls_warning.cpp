// Warns of limited ports that carry TLS.
#include "daemon/telemetry/tls_warning.h"

#include <fmt/core.h>

#include "daemon/support/log.h"

namespace penstock {

std::string tls_warning(std::uint16_t port) {
    return fmt::format("port {} carries TLS, which passes untouched and cannot be limited; attach behind whatever ends "
                       "TLS instead: on the same host, that is interface = \"lo\" and the app's cleartext port",
                       port);
}

void log_tls_warnings(const Maps &maps, std::set<std::uint16_t> &logged) {
    maps.listeners.for_each([&](const shared::listener &listener, const shared::listener_counters &counters) {
        if (counters.tls_connections && logged.insert(listener.port).second) log_warning(tls_warning(listener.port));
    });
}

} // namespace penstock
