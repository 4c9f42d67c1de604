// The pinned links that hold the XDP program on interfaces.
#pragma once

#include <set>

#include "daemon/datapath/pins.h"
#include "daemon/net/interfaces.h"

namespace penstock {

// Attaches the program in the driver, or puts it in the place of the instance's earlier one. Throws the reason if the
// driver refuses, if other traffic would lose an offload, or if another's program is there.
void attach_xdp(const Pins &pins, const Interface &interface, int program);

// Removes the links of all interfaces but those with these indexes.
void remove_xdp_except(const Pins &pins, const std::set<unsigned> &kept);

} // namespace penstock
