// Keeps a recent copy of the balances in the database, for a start on new maps.
#pragma once

#include <optional>
#include <span>

#include "daemon/support/periodic.h"
#include "penstock/state.h"

namespace penstock {

class Database;
class Kernel;

// Thread-safe.
class BalanceSaver {
public:
    BalanceSaver(Kernel &kernel, Database &database) : kernel_(kernel), database_(database) {}

    // Begins to save every few seconds. Each save replaces the last, so restore_balances() comes first.
    void start();
    void stop() { periodic_.reset(); }

    void save();

    // Refills buckets, and sees to it that no earlier balance of theirs is ever restored.
    void refill(std::span<const shared::bucket_key> keys);

private:
    void save_unless_idle();

    Kernel &kernel_;
    Database &database_;
    // As of the last periodic save.
    shared::counters counters_{};
    __u32 generation_ = 0;
    __s64 wall_offset_us_ = 0;
    std::optional<Periodic> periodic_;
};

} // namespace penstock
