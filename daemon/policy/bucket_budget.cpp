// Shares max_buckets out among the limits.
#include "daemon/policy/bucket_budget.h"

#include <algorithm>

namespace penstock {
namespace {

constexpr std::uint32_t key_kinds = 2; // named and address, each with an overflow bucket outside its room
constexpr std::uint32_t ample_strangers = 16384;

bool keeps_buckets(const Limit &limit) {
    return limit.highest_cost && shared::kind_has(limit.kind(), shared::KEEPS_BALANCE);
}

// The limits that can have any number of buckets, and how many buckets are promised before those get their shares.
struct Claims {
    std::uint32_t sharers = 0, reserved = 0;

    explicit Claims(const Policy &policy) {
        for (const Limit &limit : policy.limits) {
            if (!keeps_buckets(limit)) continue;
            sharers += !limit.per.empty();
            reserved += limit.per.empty() ? 1 : key_kinds;
        }
    }
};

// Strangers get a quarter of a small share, but so little of a large one that a million callers fit the default.
std::uint32_t room_for_addresses(const Limit &limit, std::uint32_t share) {
    if (!limit.is_per_caller()) return limit.is_per(shared::PART_ADDRESS) ? share : 0;
    return std::max({share / 32, std::min(share / 4, ample_strangers), 1U});
}

} // namespace

std::uint32_t fewest_buckets(const Policy &policy) {
    const Claims claims(policy);
    return claims.reserved + claims.sharers * key_kinds;
}

void share_bucket_budget(const Policy &policy, shared::policy &block) {
    const Claims claims(policy);
    const std::uint32_t share = (policy.max_buckets - claims.reserved) / std::max(claims.sharers, 1U);
    for (std::size_t i = 0; i < policy.limits.size(); i++) {
        const Limit &limit = policy.limits[i];
        if (!keeps_buckets(limit)) continue;
        // A global limit has one key and so never uses its room. It has some so that it can never overflow.
        auto &room = block.limits[i].bucket_budget;
        room[shared::KEY_ADDRESS] = room_for_addresses(limit, share);
        room[shared::KEY_NAMED] = limit.per.empty() ? policy.max_buckets : share - room[shared::KEY_ADDRESS];
    }
}

} // namespace penstock
