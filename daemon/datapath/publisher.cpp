// Stores a compiled policy in the maps beside the active one.
#include "daemon/datapath/publisher.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "daemon/support/system.h"

namespace penstock {
namespace {

using LimitsById = std::unordered_map<uint32_t, const shared::limit *>;

LimitsById limits_of(const shared::policy *block) {
    LimitsById limits;
    if (!block) return limits;
    for (const shared::limit &limit : block->limits) {
        if (limit.id) limits[limit.id] = &limit;
    }
    return limits;
}

// The sum of this over a limit's special parameters identifies the whole set, whatever its order.
uint64_t digest_of(const shared::special_key &key, const shared::params &params) {
    return shared::scramble(shared::key_hash(&key.key) + shared::scramble(uint64_t{key.plan} << 16 | params.id));
}

// Sets each limit's changed_us to now if its parameters differ from the active policy's, and otherwise keeps the time.
void set_change_times(const Maps &maps, std::span<shared::limit> limits, const std::vector<SpecialParams> &special,
                      const shared::policy *active, uint64_t now_us) {
    std::unordered_map<uint32_t, uint64_t> differences; // by limit; zero if its special parameters are unchanged
    for (const auto &[key, params] : special) differences[key.key.limit] += digest_of(key, params);
    if (active) {
        maps.special_params.for_each([&](const shared::special_key &key, const shared::params &params) {
            if (key.generation == active->generation) differences[key.key.limit] -= digest_of(key, params);
        });
    }

    LimitsById earlier = limits_of(active);
    for (shared::limit &limit : limits) {
        const shared::limit *before = earlier[limit.id];
        const bool unchanged = before && before->params.id == limit.params.id && differences[limit.id] == 0;
        limit.changed_us = unchanged ? before->changed_us : now_us;
    }
}

// A limit keeps its index in `limit_stats` across reloads. The index of a removed limit is reused as late as possible,
// because its buckets may still exist and are counted there.
void assign_stats_indexes(const Maps &maps, std::span<shared::limit> limits, const shared::policy *active) {
    const auto limit_stats = maps.limit_stats;
    std::unordered_set<uint32_t> wanted;
    for (const shared::limit &limit : limits) wanted.insert(limit.id);

    std::unordered_map<uint32_t, uint16_t> kept;
    std::vector<uint16_t> unused;
    for (size_t index = 0; index < limit_stats.size(); index++) {
        if (wanted.contains(limit_stats[index].limit)) {
            kept[limit_stats[index].limit] = index;
        } else {
            unused.push_back(index);
        }
    }

    const LimitsById in_force = limits_of(active);
    std::ranges::sort(unused, {}, [&](uint16_t index) {
        const shared::limit_stats &stats = limit_stats[index];
        return std::tuple(in_force.contains(stats.limit), stats.buckets[0] || stats.buckets[1], stats.limit != 0,
                          index);
    });
    auto next_unused = unused.begin();
    for (shared::limit &limit : limits) limit.stats_index = kept.contains(limit.id) ? kept[limit.id] : *next_unused++;
}

// Zeroes the statistics and counters at the limit's index, if they belonged to another limit.
void claim_limit_stats(const Maps &maps, const shared::limit &limit) {
    shared::limit_stats &stats = maps.limit_stats[limit.stats_index];
    if (stats.limit == limit.id) return;
    for (uint32_t decider = 0; decider < shared::DECIDERS; decider++) {
        maps.limit_counters.zero(limit.stats_index * shared::DECIDERS + decider);
    }
    std::atomic_ref(stats.limit) = limit.id;
    for (__s64 &count : stats.buckets) std::atomic_ref(count).store(0);
    std::ranges::copy(limit.name, stats.name);
}

void store_special_params(const Maps &maps, const std::vector<SpecialParams> &special, const shared::policy *active) {
    const auto &table = maps.special_params;
    std::vector<shared::special_key> keys;
    table.for_each([&](const shared::special_key &key, const auto &) {
        if (!active || key.generation != active->generation) keys.push_back(key);
    });
    table.erase_all(keys);

    keys.clear();
    std::vector<shared::params> values;
    for (const auto &[key, params] : special) {
        keys.push_back(key);
        values.push_back(params);
    }
    table.set_all(keys, values);
}

} // namespace

Publisher::Publisher(const Maps &maps, const shared::settings &settings, const LimitClock &clock)
    : maps_(maps), settings_(settings), clock_(clock), policies_(maps.descriptor("policies")), params_ids_(maps) {}

uint32_t Publisher::stage(CompiledPolicy &compiled, uint32_t max_buckets, const shared::policy *active) {
    shared::policy &block = *compiled.block;
    const std::span limits(std::begin(block.limits), std::ranges::find(block.limits, 0U, &shared::limit::id));
    block.generation = active ? active->generation + 1 : 1;
    for (SpecialParams &special : compiled.special_params) special.key.generation = block.generation;
    // A pinned table keeps its size, so if it is smaller than the policy asks, every limit's budget shrinks in
    // proportion.
    if (const uint64_t available = maps_.buckets.capacity(); available < max_buckets) {
        for (shared::limit &limit : limits) {
            for (uint32_t &budget : limit.bucket_budget) budget = budget * available / max_buckets;
        }
    }

    std::vector<shared::params *> all_params;
    for (shared::limit &limit : limits) all_params.push_back(&limit.params);
    for (SpecialParams &special : compiled.special_params) all_params.push_back(&special.params);
    params_ids_.assign(all_params, active);
    set_change_times(maps_, limits, compiled.special_params, active, clock_.now().now_us);
    assign_stats_indexes(maps_, limits, active);

    // `policies` has two entries, used in turn. With no active policy the index must not change, because in an upgrade
    // the old programs still use it to read their own `policies` map.
    const uint32_t index = settings_.active_policy ^ (active ? 1 : 0);
    const uint32_t key = 0;
    const Descriptor inner_map(
        checked(bpf_map_create(BPF_MAP_TYPE_ARRAY, "policy", sizeof(key), sizeof(block), 1, nullptr),
                "cannot make a map for the policy"));
    checked(bpf_map_update_elem(inner_map.get(), &key, &block, BPF_ANY), "cannot store the policy");
    // Updating a map of maps waits for every running program, so afterwards none is still reading an older generation.
    policies_.set(index, inner_map.get());
    store_special_params(maps_, compiled.special_params, active);
    for (const shared::limit &limit : limits) claim_limit_stats(maps_, limit);
    return index;
}

std::unique_ptr<shared::policy> Publisher::read_active() const {
    const auto id = policies_.find(settings_.active_policy);
    if (!id) return nullptr;
    const Descriptor inner_map(checked(bpf_map_get_fd_by_id(*id), "cannot open the pinned policy"));
    auto block = std::make_unique<shared::policy>();
    const uint32_t key = 0;
    checked(bpf_map_lookup_elem(inner_map.get(), &key, block.get()), "cannot read the pinned policy");
    return block;
}

} // namespace penstock
