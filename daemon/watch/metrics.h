// The Prometheus metrics, read from the kernel's counters when they are asked for.
#pragma once

#include <string>

namespace penstock {

class Fleet;
class Identities;
class Kernel;

std::string metrics_text(const Kernel &kernel, const Fleet &fleet, const Identities &identities);

} // namespace penstock
