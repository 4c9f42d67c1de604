// Puts a compiled policy into the maps, beside the active one.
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

// Summed over a limit's special figures, this tells two sets of them apart whatever their order.
uint64_t digest_of(const shared::special_key &key, const shared::params &params) {
    return shared::scramble(shared::key_hash(&key.key) + shared::scramble(uint64_t{key.plan} << 16 | params.id));
}

void scale_bucket_budgets(std::span<shared::limit> limits, uint64_t available, uint64_t wanted) {
    for (shared::limit &limit : limits) {
        for (uint32_t &room : limit.bucket_budget) room = room * available / wanted;
    }
}

} // namespace

Publisher::Publisher(const Maps &maps, const shared::settings &settings, const LimitClock &clock)
    : maps_(maps), settings_(settings), clock_(clock), policies_(maps.descriptor("policies")), params_ids_(maps) {}

uint32_t Publisher::stage(CompiledPolicy &compiled, uint32_t max_buckets, const shared::policy *active) {
    shared::policy &block = *compiled.block;
    const std::span limits(std::begin(block.limits), std::ranges::find(block.limits, 0U, &shared::limit::id));
    block.generation = active ? active->generation + 1 : 1;
    for (SpecialParams &special : compiled.special_params) special.key.generation = block.generation;
    if (max_buckets > maps_.buckets.capacity()) scale_bucket_budgets(limits, maps_.buckets.capacity(), max_buckets);
    assign_params_ids(compiled, limits, active);
    date_changes(limits, compiled.special_params, active);
    assign_slots(limits, active);

    // Storing the block waits for every running program, so after it none is still reading an older generation.
    // With no policy here yet, the place stays: in an upgrade the old programs still look there in their own map.
    const uint32_t place = settings_.active_policy ^ (active ? 1 : 0);
    store_block(block, place);
    store_special_params(compiled.special_params, active);
    for (const shared::limit &limit : limits) open_limit_stats(limit);
    return place;
}

std::unique_ptr<shared::policy> Publisher::read_active() const {
    const auto id = policies_.find(settings_.active_policy);
    if (!id) return nullptr;
    const Descriptor holder(checked(bpf_map_get_fd_by_id(*id), "cannot open the pinned policy"));
    auto block = std::make_unique<shared::policy>();
    const uint32_t key = 0;
    checked(bpf_map_lookup_elem(holder.get(), &key, block.get()), "cannot read the pinned policy");
    return block;
}

void Publisher::assign_params_ids(CompiledPolicy &compiled, std::span<shared::limit> limits,
                                  const shared::policy *active) {
    std::vector<shared::params *> all;
    for (shared::limit &limit : limits) all.push_back(&limit.params);
    for (SpecialParams &special : compiled.special_params) all.push_back(&special.params);
    params_ids_.assign(all, active);
}

void Publisher::date_changes(std::span<shared::limit> limits, const std::vector<SpecialParams> &special,
                             const shared::policy *active) const {
    std::unordered_map<uint32_t, uint64_t> differences; // by limit; zero where its special figures are the same
    for (const auto &[key, params] : special) differences[key.key.limit] += digest_of(key, params);
    if (active) {
        maps_.special_params.for_each([&](const shared::special_key &key, const shared::params &params) {
            if (key.generation == active->generation) differences[key.key.limit] -= digest_of(key, params);
        });
    }

    LimitsById earlier = limits_of(active);
    const uint64_t now_us = clock_.now().now_us;
    for (shared::limit &limit : limits) {
        const shared::limit *before = earlier[limit.id];
        const bool unchanged = before && before->params.id == limit.params.id && differences[limit.id] == 0;
        limit.changed_us = unchanged ? before->changed_us : now_us;
    }
}

// A removed limit keeps its ledger for as long as there are others to spare, since its buckets may still be there.
void Publisher::assign_slots(std::span<shared::limit> limits, const shared::policy *active) const {
    const auto limit_stats = maps_.limit_stats;
    std::unordered_set<uint32_t> wanted;
    for (const shared::limit &limit : limits) wanted.insert(limit.id);

    std::unordered_map<uint32_t, uint16_t> kept;
    std::vector<uint16_t> spare;
    for (size_t stats_index = 0; stats_index < limit_stats.size(); stats_index++) {
        if (wanted.contains(limit_stats[stats_index].limit)) {
            kept[limit_stats[stats_index].limit] = stats_index;
        } else {
            spare.push_back(stats_index);
        }
    }

    const LimitsById in_force = limits_of(active);
    std::ranges::sort(spare, {}, [&](uint16_t stats_index) {
        const shared::limit_stats &stats = limit_stats[stats_index];
        return std::tuple(in_force.contains(stats.limit), stats.buckets[0] || stats.buckets[1], stats.limit != 0,
                          stats_index);
    });
    auto next_spare = spare.begin();
    for (shared::limit &limit : limits) limit.stats_index = kept.contains(limit.id) ? kept[limit.id] : *next_spare++;
}

void Publisher::open_limit_stats(const shared::limit &limit) const {
    shared::limit_stats &stats = maps_.limit_stats[limit.stats_index];
    if (stats.limit == limit.id) return;
    for (uint32_t decider = 0; decider < shared::DECIDERS; decider++) {
        maps_.limit_counters.zero(limit.stats_index * shared::DECIDERS + decider);
    }
    stats = {.limit = limit.id};
    std::ranges::copy(limit.name, stats.name);
}

void Publisher::store_block(const shared::policy &block, uint32_t place) const {
    const uint32_t key = 0;
    const Descriptor holder(
        checked(bpf_map_create(BPF_MAP_TYPE_ARRAY, "policy", sizeof(key), sizeof(block), 1, nullptr),
                "cannot make a map for the policy"));
    checked(bpf_map_update_elem(holder.get(), &key, &block, BPF_ANY), "cannot store the policy");
    policies_.set(place, holder.get());
}

void Publisher::store_special_params(const std::vector<SpecialParams> &special, const shared::policy *active) const {
    const auto &table = maps_.special_params;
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

} // namespace penstock
