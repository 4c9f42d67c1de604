// setsockopt, checked.
#pragma once

#include <sys/socket.h>

#include "daemon/support/system.h"

namespace penstock {

template <typename Value>
void set_option(const Descriptor &socket, int level, int option, const Value &value) {
    if (setsockopt(socket.get(), level, option, &value, sizeof(value)) == 0) return;
    checked(-1, "set socket option " + std::to_string(level) + "/" + std::to_string(option));
}

} // namespace penstock
