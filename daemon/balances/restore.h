// Puts the saved balances into new maps, after a reboot or a detach.
#pragma once

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"

namespace penstock {

class Database;

// Call it once the policy is published, and before the programs are attached. Buckets are refilled for the wall time
// gone by since they were saved.
void restore_balances(const Maps &maps, const LimitClock &clock, const ActivePolicy &active_policy, Database &database);

} // namespace penstock
