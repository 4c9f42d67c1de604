// The daemon's side of the control commands, a function for each family.
#pragma once

#include "daemon/rpc/exchange.h"

namespace penstock {

class BalanceSaver;
class Batteries;
class RuntimeSettings;
class Fleet;
class Kernel;
class LivePolicy;

// mode, limit and plan
void add_policy_commands(Handlers &handlers, const Kernel &kernel, LivePolicy &live);

// buckets and reset
void add_bucket_commands(Handlers &handlers, const Kernel &kernel, RuntimeSettings &runtime_settings,
                         BalanceSaver &saver, const Fleet &fleet);

void add_battery_commands(Handlers &handlers, const Kernel &kernel, Batteries &batteries);

void add_unblock_command(Handlers &handlers, const Kernel &kernel);

} // namespace penstock
