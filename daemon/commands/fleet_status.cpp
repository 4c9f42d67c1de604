// The fleet's part of `penstock status`.
#include "daemon/commands/fleet_status.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "daemon/fleet/fleet.h"
#include "daemon/rpc/exchange.h"

namespace penstock {

void add_fleet_status(Handlers &handlers, const Fleet &fleet) {
    handlers.status_sections["fleet"] = [&fleet] {
        const std::optional<FleetStatus> status = fleet.status();
        if (!status) return nlohmann::json::object();
        nlohmann::json section{{"redis", status->redis}, {"up", status->up}, {"hosts", status->hosts}};
        if (!status->up) {
            section["warnings"] = {
                fmt::format("the fleet is down ({}); this host is limiting alone on its share, 1/{} of "
                            "each limit, and will settle up when Redis is back",
                            status->problem, status->hosts)};
        }
        return section;
    };
}

} // namespace penstock
