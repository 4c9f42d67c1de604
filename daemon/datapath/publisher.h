// Puts a compiled policy into the maps, beside the active one, keeping what must stay the same between generations.
#pragma once

#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"
#include "daemon/datapath/params_ids.h"

namespace penstock {

// For one thread at a time.
class Publisher {
public:
    explicit Publisher(const Maps &maps, const shared::settings &settings, const LimitClock &clock);

    // Completes `compiled` and stores it where the programs do not look yet. Returns its place in `policies`.
    uint32_t stage(CompiledPolicy &compiled, uint32_t max_buckets, const shared::policy *active);

    // What an earlier daemon left active, or null.
    std::unique_ptr<shared::policy> read_active() const;

private:
    void assign_params_ids(CompiledPolicy &compiled, std::span<shared::limit> limits, const shared::policy *active);
    void date_changes(std::span<shared::limit> limits, const std::vector<SpecialParams> &special,
                      const shared::policy *active) const;
    void assign_slots(std::span<shared::limit> limits, const shared::policy *active) const;
    void open_limit_stats(const shared::limit &limit) const;
    void store_block(const shared::policy &block, uint32_t place) const;
    void store_special_params(const std::vector<SpecialParams> &special, const shared::policy *active) const;

    const Maps &maps_;
    const shared::settings &settings_;
    const LimitClock &clock_;
    Map<uint32_t, uint32_t> policies_; // takes descriptors and gives ids
    ParamsIds params_ids_;
};

} // namespace penstock
