// What shows an operator the traffic.
#include "daemon/commands/watch.h"

#include "daemon/commands/events_command.h"
#include "daemon/commands/top_command.h"
#include "daemon/rpc/exchange.h"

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
