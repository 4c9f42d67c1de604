// The name by which daemon.h knows the Relay.
#pragma once

#include "daemon/relay/relay.h"

namespace penstock {

using Handover = Relay;

} // namespace penstock
