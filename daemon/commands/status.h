// What `penstock status` reports.
#pragma once

#include <set>

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"
#include "daemon/rpc/exchange.h"
#include "daemon/support/periodic.h"
#include "daemon/telemetry/health.h"

namespace penstock {

class Attachment;
class LivePolicy;

// The report includes whatever is in handlers.status_sections when the command is run.
void add_status_command(Handlers &handlers, const Maps &maps, const shared::settings &settings, const LimitClock &clock,
                        const ActivePolicy &active_policy, const Attachment &attachment, const LivePolicy &live,
                        HealthCheck health);

// One of several interfaces being away does not count against it.
bool is_attached(const Attachment &attachment);

// Logs once for each limited port on which TLS turns up.
class TlsLookout {
public:
    explicit TlsLookout(const Maps &maps);

private:
    void look();

    const Maps &maps_;
    std::set<std::uint16_t> reported_;
    Periodic periodic_;
};

} // namespace penstock
