// Stores a compiled policy in the maps beside the active one, ready for ActivePolicy to switch to.
#pragma once

#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"
#include "daemon/datapath/params_ids.h"

namespace penstock {

// For one thread at a time.
class Publisher {
public:
    explicit Publisher(const Maps &maps, const shared::settings &settings, const LimitClock &clock);

    // Fills in the generation, ids, times and stats indexes of `compiled`, keeping those of `active` where nothing has
    // changed. Stores the result without activating it, and returns its index in `policies`.
    uint32_t stage(CompiledPolicy &compiled, uint32_t max_buckets, const shared::policy *active);

    // The active policy as the kernel has it, which may be an earlier daemon's. Null if there is none.
    std::unique_ptr<shared::policy> read_active() const;

private:
    const Maps &maps_;
    const shared::settings &settings_;
    const LimitClock &clock_;
    Map<uint32_t, uint32_t>
        policies_; // a map of maps: it is written with a map's descriptor, and reading gives the map's id
    ParamsIds params_ids_;
};

} // namespace penstock
