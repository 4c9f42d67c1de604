// What `penstock status` reports.
#pragma once

#include <set>

#include "daemon/rpc/exchange.h"
#include "daemon/support/periodic.h"
#include "daemon/telemetry/health.h"

namespace penstock {

class Attachment;
class Kernel;
class LivePolicy;

// The report includes whatever is in handlers.status_sections when the command is run.
void add_status_command(Handlers &handlers, const Kernel &kernel, const Attachment &attachment, const LivePolicy &live,
                        HealthCheck health);

// One of several interfaces being away does not count against it.
bool is_attached(const Attachment &attachment);

// Logs once for each limited port on which TLS turns up.
class TlsLookout {
public:
    explicit TlsLookout(const Kernel &kernel);

private:
    void look();

    const Kernel &kernel_;
    std::set<std::uint16_t> reported_;
    Periodic periodic_;
};

} // namespace penstock
