// Makes room in the bucket table.
#include "daemon/balances/evictor.h"

#include <atomic>
#include <utility>

#include "daemon/balances/bucket_reader.h"
#include "daemon/balances/orders.h"

namespace penstock {
namespace {

// While there is room, a full bucket stays this long: a regular caller keeps its entry, and operators can see it.
constexpr std::uint64_t linger_us = 60 * SECOND_US;

// A table that stays crowded is swept for at most one part in this many of the time.
constexpr int rest_per_sweep = 20;

// A limit that is gone may still have a ledger, which must be right if the limit comes back.
std::unordered_map<__u32, __u32> slots_by_limit(const Maps &maps) {
    std::unordered_map<__u32, __u32> slots;
    for (__u32 slot = 0; slot < shared::LIMITS_MAX; slot++) slots.emplace(maps.limit_stats[slot].limit, slot);
    return slots;
}

} // namespace

std::int64_t buckets_in_use(const Maps &maps, const Generation &generation, std::size_t index, int kind) {
    return std::atomic_ref(maps.limit_stats[generation.block->limits[index].stats_index].buckets[kind]).load();
}

Evictor::Evictor(const Maps &maps, const LimitClock &clock, ControlProgram &control, const ActivePolicy &active_policy)
    : maps_(maps), clock_(clock), control_(control), active_policy_(active_policy), limits_(limits_in_force()),
      swept_at_us_(clock.now().now_us) {}

void Evictor::sweep_if_due() {
    const auto began = std::chrono::steady_clock::now();
    if (began < rested_at_) return;
    const LimitIds earlier_limits = std::exchange(limits_, limits_in_force());
    const bool limits_removed = !std::ranges::includes(limits_, earlier_limits);
    const LimitIds crowded = crowded_limits();
    if (!limits_removed && crowded.empty() && clock_.now().now_us < swept_at_us_ + linger_us) return;

    sweep(crowded);
    rested_at_ = began + (std::chrono::steady_clock::now() - began) * rest_per_sweep;
}

void Evictor::sweep(const LimitIds &crowded) {
    BucketReader reader(maps_, active_policy_);
    auto slots = slots_by_limit(maps_);
    swept_at_us_ = clock_.now().now_us;
    const std::uint64_t long_ago_us = swept_at_us_ - std::min(swept_at_us_, linger_us);

    std::vector<shared::bucket_order> orders;
    const auto evict = [&] {
        // Under a newer generation, a limit that we do not know may be a new one.
        if (active_policy_.generation().get() == &reader.generation())
            order_buckets(control_, shared::OPERATION_EVICT, orders);
        orders.clear();
    };
    maps_.buckets.for_each([&](const shared::bucket_key &key, const shared::bucket &bucket) {
        const std::uint64_t full_by_us = crowded.contains(key.limit) ? swept_at_us_ : long_ago_us;
        if (reader.limit_of(key) && !reader.is_surely_full(key, bucket, full_by_us)) return;
        orders.push_back({key, bucket.balance, slots.try_emplace(key.limit, shared::LIMITS_MAX).first->second});
        if (orders.size() == shared::BUCKET_BATCH_MAX) evict();
    });
    evict();
}

Evictor::LimitIds Evictor::crowded_limits() const {
    const auto generation = active_policy_.generation();
    LimitIds crowded;
    for (std::size_t i = 0; i < generation->policy.limits.size(); i++) {
        const shared::limit &limit = generation->block->limits[i];
        for (const int kind : {shared::KEY_NAMED, shared::KEY_ADDRESS}) {
            const std::int64_t used = buckets_in_use(maps_, *generation, i, kind);
            if (used > std::int64_t{limit.bucket_budget[kind]} * 3 / 4) crowded.insert(limit.id);
        }
    }
    return crowded;
}

Evictor::LimitIds Evictor::limits_in_force() const {
    const auto generation = active_policy_.generation();
    LimitIds ids;
    for (const Limit &limit : generation->policy.limits) ids.insert(limit.id);
    return ids;
}

} // namespace penstock
