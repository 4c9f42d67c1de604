// A request that was refused, flagged, dropped, denied or rejected.
#pragma once

#include <cstdint>
#include <string>

#include "penstock/state.h"

namespace penstock {

// All of its strings are safe to print on a terminal.
struct Event {
    std::int64_t time_us = 0; // Unix time
    std::string result;       // as result_name gives it, or "denied" for a 403, or "rejected"
    std::string reason;       // of a rejection
    std::string limit, key;   // both empty for a 403 or a rejection
    std::string address, method, path;
    std::uint32_t wait = 0;  // seconds
    bool observed = false;   // the request passed, because the mode was "observe"
    bool by_address = false; // its key is a client address, so an attacker can create any number of such keys
    std::uint64_t count = 1; // under load, one event stands for several like it
};

Event decode_event(const shared::event &raw, std::int64_t wall_offset_us);

} // namespace penstock
