// The pinned links that hold the XDP program on interfaces.
#pragma once

#include "daemon/datapath/pins.h"
#include "daemon/net/interfaces.h"

namespace penstock {

inline const std::string xdp_pin_prefix = "xdp_"; // followed by the interface's index

// Attaches the program in driver mode, or replaces the instance's earlier one. Throws the reason if the driver refuses,
// if other traffic would lose an offload, or if another XDP program is attached.
void attach_xdp(const Pins &pins, const Interface &interface, int program);

} // namespace penstock
