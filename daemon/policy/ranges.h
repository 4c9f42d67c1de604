// Flattens the trusted and exempt networks, which may overlap, into the ranges that the kernel searches.
#pragma once

#include "daemon/policy/policy.h"

namespace penstock {

std::vector<shared::address_range> address_ranges(const Policy &policy);

} // namespace penstock
