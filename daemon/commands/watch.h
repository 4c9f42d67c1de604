// What shows an operator the traffic: metrics, events and the busiest keys.
#pragma once

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"
#include "daemon/telemetry/event_feed.h"
#include "daemon/telemetry/metrics.h"
#include "daemon/telemetry/metrics_server.h"

namespace penstock {

struct Handlers;

class Watch {
public:
    Watch(const Maps &maps, const shared::settings &settings, const LimitClock &clock,
          const ActivePolicy &active_policy, Database &database, const Fleet &fleet, const Identities &identities,
          HealthCheck health);

    // For the start and each reload. Throws, changing nothing, if the metrics' address cannot be used.
    void configure(const Policy &policy);

    void add_commands(Handlers &handlers);

private:
    const Maps &maps_;
    const shared::settings &settings_;
    const LimitClock &clock_;
    const ActivePolicy &active_policy_;
    EventFeed feed_;
    Metrics metrics_;
    MetricsServer metrics_server_;
};

} // namespace penstock
