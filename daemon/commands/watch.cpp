// What shows an operator the traffic.
#include "daemon/commands/watch.h"

#include "daemon/commands/events_command.h"
#include "daemon/commands/top_command.h"
#include "daemon/rpc/exchange.h"

namespace penstock {

Watch::Watch(const Maps &maps, const shared::settings &settings, const LimitClock &clock,
             const ActivePolicy &active_policy, Database &database, const Fleet &fleet, const Identities &identities,
             HealthCheck health)
    : maps_(maps), settings_(settings), clock_(clock), active_policy_(active_policy), feed_(maps, clock, database),
      metrics_(maps, settings, active_policy, fleet, identities, std::move(health)),
      metrics_server_([this] { return metrics_.text(); }) {}

void Watch::configure(const Policy &policy) { metrics_server_.listen(policy.metrics); }

void Watch::add_commands(Handlers &handlers) {
    handlers.commands["events"] = [this](Exchange &exchange) { send_events(exchange, feed_, active_policy_); };
    handlers.commands["top"] = [this](Exchange &exchange) {
        send_top(exchange, feed_, maps_, settings_, clock_, active_policy_);
    };
}

} // namespace penstock
