// Shares max_buckets out among the limits.
#pragma once

#include "daemon/policy/policy.h"

namespace penstock {

// The smallest max_buckets that gives every limit a bucket for each kind of key.
std::uint32_t fewest_buckets(const Policy &policy);

// Fills in each limit's `bucket_budget`.
void share_bucket_budget(const Policy &policy, shared::policy &block);

} // namespace penstock
