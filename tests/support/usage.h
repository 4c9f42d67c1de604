// What a process holds, for tests of leaks and bounds.
#pragma once

#include "tests/support/process.h"

namespace penstock::lab {

inline constexpr std::size_t MEGABYTE = 1 << 20;

// Counts as 0 under AddressSanitizer, which keeps freed memory on purpose.
std::size_t resident_bytes(const Process &process);

std::size_t open_sockets(const Process &process);

} // namespace penstock::lab
