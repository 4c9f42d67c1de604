// Remembers battery levels, and tells the kernel which devices are too low.
#pragma once

#include <atomic>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"
#include "daemon/policy/policy.h"
#include "daemon/state/battery_report.h"
#include "daemon/state/runtime_settings.h"

namespace penstock {

struct BatteryLevel {
    BatteryReport report;
    std::int64_t reported_us; // Unix time
    bool is_low;              // some limit is refusing the device
};

// Thread-safe.
class Batteries {
public:
    Batteries(const Maps &maps, const LimitClock &clock, RuntimeSettings &runtime_settings);

    // Call it at the start and after each reload.
    void configure(const Policy &policy);

    // Applies the reports in order. They are stored and in force when it returns.
    void report(std::span<const BatteryReport> reports);

    // In the order of the devices' names.
    void for_each(const std::function<void(const BatteryLevel &)> &visit) const;

    // Removes expired reports from the kernel's table. The daemon calls it every minute.
    void drop_old_reports();

    // Whether a low device has gone unguarded because the kernel's table was full.
    bool overflowed() const { return overflowed_; }

private:
    struct Guard {
        std::string limit;
        std::uint32_t id;
        unsigned minimum, resume;
        std::int64_t max_age_us;

        bool operator==(const Guard &) const = default;
        bool finds_low(double percent, bool was_low) const { return percent < (was_low ? resume : minimum); }
        bool finds_low(const RuntimeSetting &setting) const;
        bool refuses(const RuntimeSetting &setting, std::int64_t now_us) const;
    };

    std::vector<Guard> guards() const;
    void enforce(std::span<const RuntimeSetting> settings);
    void mark_low(const Guard &guard, const RuntimeSetting &setting, const shared::instant &now);
    void rebuild();

    const Maps &maps_;
    const LimitClock &clock_;
    RuntimeSettings &runtime_settings_;
    std::mutex report_mutex_;  // serialises report(), since each level is judged against the previous one
    mutable std::mutex mutex_; // for the guards and the kernel's table
    std::optional<std::vector<Guard>> guards_;
    std::atomic<bool> overflowed_ = false;
};

} // namespace penstock
