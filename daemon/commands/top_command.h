// The daemon's side of `penstock top`.
#pragma once

namespace penstock {

class EventFeed;
class Exchange;
class Kernel;

// Takes "rows". Sends one object: the totals so far, and the keys that have used most of their limits.
void send_top(Exchange &exchange, EventFeed &feed, const Kernel &kernel);

} // namespace penstock
