// Shares max_buckets out among the limits.
#pragma once

#include "daemon/policy/policy.h"

namespace penstock {

// The smallest max_buckets under which every limit has some room.
std::uint32_t fewest_buckets(const Policy &policy);

// Fills in each limit's `room`.
void share_bucket_budget(const Policy &policy, shared::policy &block);

} // namespace penstock
