// The daemon's side of `penstock events`.
#pragma once

namespace penstock {

class EventFeed;
class Exchange;
class Kernel;

// Takes "since_us" and "key", both optional. Sends events, {"skipped": N} for any that are missing, and without
// "since_us" first {"following": true}.
void send_events(Exchange &exchange, EventFeed &feed, const Kernel &kernel);

} // namespace penstock
