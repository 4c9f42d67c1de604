// The pinned links that hold the XDP program on interfaces.
#pragma once

#include <set>

#include "daemon/kernel/interfaces.h"
#include "daemon/kernel/pins.h"

namespace penstock {

// Attaches the program, or puts it in the place of the instance's earlier one. Never displaces another's: it throws.
void attach_xdp(const Pins &pins, const Interface &interface, int program);

// Removes the links of all interfaces but those with these indexes.
void remove_xdp_except(const Pins &pins, const std::set<unsigned> &kept);

} // namespace penstock
