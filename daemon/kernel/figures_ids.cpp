// Gives equal figures one id.
#include "daemon/kernel/figures_ids.h"

#include <limits>

namespace penstock {
namespace {

constexpr size_t id_count = size_t{std::numeric_limits<uint16_t>::max()} + 1;

} // namespace

FiguresIds::FiguresIds(const Maps &maps) : maps_(maps) {
    maps_.figures.for_each([&](uint32_t id, const shared::figures &figures) { ids_[content_of(figures)] = id; });
}

void FiguresIds::assign(const std::vector<shared::figures *> &all, const shared::policy *active) {
    if (try_to_assign(all)) return;
    forget_unused(active);
    if (try_to_assign(all)) return;
    throw std::runtime_error("more than 65,535 different figures would be in use; let organisations share plans");
}

FiguresIds::Content FiguresIds::content_of(const shared::figures &figures) {
    return {figures.token_units, figures.refill_units, figures.period_us, figures.capacity, figures.kind};
}

bool FiguresIds::try_to_assign(const std::vector<shared::figures *> &all) {
    std::vector<bool> taken(id_count);
    for (const auto &[content, id] : ids_) taken[id] = true;

    size_t free_id = 0;
    for (shared::figures *figures : all) {
        if (const auto known = ids_.find(content_of(*figures)); known != ids_.end()) {
            figures->id = known->second;
            continue;
        }
        do {
            if (++free_id == id_count) return false;
        } while (taken[free_id]);
        figures->id = free_id;
        maps_.figures.set(figures->id, *figures);
        ids_[content_of(*figures)] = figures->id;
    }
    return true;
}

void FiguresIds::forget_unused(const shared::policy *active) {
    std::vector<bool> used(id_count);
    maps_.buckets.for_each([&](const auto &, const shared::bucket &bucket) { used[bucket.figures] = true; });
    maps_.special_figures.for_each([&](const auto &, const shared::figures &figures) { used[figures.id] = true; });
    if (active) {
        for (const shared::limit &limit : active->limits) used[limit.figures.id] = true;
    }
    maps_.figures.erase_if([&](uint32_t id, const auto &) { return !used[id]; });
    std::erase_if(ids_, [&](const auto &entry) { return !used[entry.second]; });
}

} // namespace penstock
