// The daemon's side of `penstock top`.
#pragma once

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"

namespace penstock {

class EventFeed;
class Exchange;

// Takes "rows". Sends one object: the totals so far, and the keys that have used most of their limits.
void send_top(Exchange &exchange, EventFeed &feed, const Maps &maps, const shared::settings &settings,
              const LimitClock &clock, const ActivePolicy &active_policy);

} // namespace penstock
