// The daemon's side of `penstock events`.
#pragma once

#include "daemon/datapath/active_policy.h"

namespace penstock {

class EventFeed;
class Exchange;

// Takes "since_us" and "key", both optional. Sends events, {"skipped": N} for any that are missing, and without
// "since_us" first {"following": true}.
void send_events(Exchange &exchange, EventFeed &feed, const ActivePolicy &active_policy);

} // namespace penstock
