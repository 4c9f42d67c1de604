// Makes room in the bucket table. Only a bucket that is full again, or whose limit is gone, is ever evicted.
#pragma once

#include <chrono>
#include <cstdint>
#include <set>

#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/maps.h"

namespace penstock {

// How many buckets the limit at `index` has, of a kind that its ledger counts.
std::int64_t buckets_in_use(const Maps &maps, const Generation &generation, std::size_t index, int kind);

// Belongs to the `sweeps` thread.
class Evictor {
public:
    explicit Evictor(const Maps &maps, const LimitClock &clock, ControlProgram &control,
                     const ActivePolicy &active_policy);

    // Call it several times a second. It sweeps only if a limit is crowded or gone, or a minute has passed.
    void sweep_if_due();

private:
    using LimitIds = std::set<std::uint32_t>;

    void sweep(const LimitIds &crowded);
    LimitIds crowded_limits() const;
    LimitIds limits_in_force() const;

    const Maps &maps_;
    const LimitClock &clock_;
    ControlProgram &control_;
    const ActivePolicy &active_policy_;
    LimitIds limits_; // as of the last look
    std::uint64_t swept_at_us_;
    std::chrono::steady_clock::time_point rested_at_;
};

} // namespace penstock
