// What shows an operator the traffic: metrics, events and the busiest keys.
#pragma once

#include "daemon/watch/event_feed.h"
#include "daemon/watch/metrics_server.h"

namespace penstock {

class Fleet;
class Identities;
struct Handlers;

class Watch {
public:
    Watch(Kernel &kernel, Database &database, const Fleet &fleet, const Identities &identities);

    // For the start and each reload. Throws, changing nothing, if the metrics' address cannot be used.
    void configure(const Policy &policy);

    void add_commands(Handlers &handlers);

private:
    Kernel &kernel_;
    EventFeed feed_;
    MetricsServer metrics_;
};

} // namespace penstock
