// What shows an operator the traffic.
#include "daemon/watch/watch.h"

#include "daemon/control/exchange.h"
#include "daemon/watch/events_command.h"
#include "daemon/watch/top_command.h"

namespace penstock {

Watch::Watch(Kernel &kernel, Database &database, const Fleet &fleet, const Identities &identities, HealthCheck health)
    : kernel_(kernel), feed_(kernel, database), metrics_(kernel, fleet, identities, std::move(health)),
      metrics_server_([this] { return metrics_.text(); }) {}

void Watch::configure(const Policy &policy) { metrics_server_.listen(policy.metrics); }

void Watch::add_commands(Handlers &handlers) {
    handlers.commands["events"] = [this](Exchange &exchange) { send_events(exchange, feed_, kernel_); };
    handlers.commands["top"] = [this](Exchange &exchange) { send_top(exchange, feed_, kernel_); };
}

} // namespace penstock
