// The daemon's side of the control commands, a function for each family.
#pragma once

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"
#include "daemon/rpc/exchange.h"

namespace penstock {

class BalanceSaver;
class Batteries;
class RuntimeSettings;
class Fleet;
class LivePolicy;

// mode, limit and plan
void add_policy_commands(Handlers &handlers, const LimitClock &clock, const ActivePolicy &active_policy,
                         LivePolicy &live);

// buckets and reset
void add_bucket_commands(Handlers &handlers, const Maps &maps, const LimitClock &clock,
                         const ActivePolicy &active_policy, RuntimeSettings &runtime_settings, BalanceSaver &saver,
                         const Fleet &fleet);

void add_battery_commands(Handlers &handlers, const Maps &maps, const ActivePolicy &active_policy,
                          Batteries &batteries);

void add_unblock_command(Handlers &handlers, const Maps &maps, const LimitClock &clock);

} // namespace penstock
