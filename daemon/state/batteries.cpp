// Remembers battery levels, and tells the kernel which devices are too low.
//
// The value of a device's runtime setting is its level, followed by the names of the limits that found it low, such as
// "12 writes". Those names are the only history that `resume_battery` needs.
#include "daemon/state/batteries.h"

#include <fmt/core.h>

#include "daemon/balances/keys.h"
#include "daemon/policy/names.h"
#include "daemon/support/strings.h"
#include "daemon/support/unix_time.h"

namespace penstock {
namespace {

double percent_of(const RuntimeSetting &setting) { return std::strtod(setting.value->c_str(), nullptr); }

shared::bucket_key key_of(std::uint32_t limit, const RuntimeSetting &setting) {
    return make_key(limit, shared::KEY_NAMED, setting.key);
}

} // namespace

bool Batteries::Guard::finds_low(const RuntimeSetting &setting) const {
    if (!setting.value) return false;
    const std::vector<std::string_view> words = split(*setting.value, " ");
    return finds_low(percent_of(setting), std::find(words.begin() + 1, words.end(), limit) != words.end());
}

bool Batteries::Guard::refuses(const RuntimeSetting &setting, std::int64_t now_us) const {
    return setting.time_us + max_age_us > now_us && finds_low(setting);
}

Batteries::Batteries(const Maps &maps, const LimitClock &clock, RuntimeSettings &runtime_settings)
    : maps_(maps), clock_(clock), runtime_settings_(runtime_settings) {
    runtime_settings.observe(SettingKind::battery,
                             [this](std::span<const RuntimeSetting> changed) { enforce(changed); });
}

void Batteries::configure(const Policy &policy) {
    std::vector<Guard> guards;
    for (const Limit &limit : policy.limits) {
        if (!shared::kind_has(limit.kind(), shared::GUARDS_BATTERY)) continue;
        const BatteryGuard &battery = limit.battery;
        guards.push_back({limit.name, limit.id, battery.minimum, battery.resume, battery.max_age.count()});
    }
    const std::lock_guard lock(mutex_);
    if (guards_ == guards) return;
    guards_ = std::move(guards);
    rebuild();
}

void Batteries::report(std::span<const BatteryReport> reports) {
    const std::lock_guard lock(report_mutex_);
    std::vector<std::string> devices;
    for (const BatteryReport &report : reports) devices.push_back(report.device);
    std::ranges::sort(devices);
    devices.erase(std::unique(devices.begin(), devices.end()), devices.end());
    std::vector<RuntimeSetting> settings = runtime_settings_.find(SettingKind::battery, devices);

    const std::vector<Guard> in_force = guards();
    const std::int64_t now_us = unix_us(clock_.now());
    for (const BatteryReport &report : reports) {
        RuntimeSetting &setting = *std::ranges::lower_bound(settings, report.device, {}, &RuntimeSetting::key);
        std::string value = fmt::format("{}", report.percent);
        for (const Guard &guard : in_force) {
            if (guard.finds_low(report.percent, guard.finds_low(setting))) value += " " + guard.limit;
        }
        setting.value = std::move(value);
        setting.time_us = now_us;
    }
    if (!settings.empty()) runtime_settings_.announce(settings);
}

void Batteries::for_each(const std::function<void(const BatteryLevel &)> &visit) const {
    const std::vector<Guard> in_force = guards();
    const std::int64_t now_us = unix_us(clock_.now());
    runtime_settings_.for_each(SettingKind::battery, [&](const RuntimeSetting &setting) {
        const bool is_low =
            std::ranges::any_of(in_force, [&](const Guard &guard) { return guard.refuses(setting, now_us); });
        visit({{setting.key, percent_of(setting)}, setting.time_us, is_low});
    });
}

std::vector<Batteries::Guard> Batteries::guards() const {
    const std::lock_guard lock(mutex_);
    return guards_.value();
}

void Batteries::enforce(std::span<const RuntimeSetting> settings) {
    const std::lock_guard lock(mutex_);
    if (!guards_) return;
    const shared::instant now = clock_.now();
    for (const Guard &guard : *guards_) {
        for (const RuntimeSetting &setting : settings) {
            if (guard.refuses(setting, unix_us(now))) {
                mark_low(guard, setting, now);
            } else {
                maps_.low_batteries.erase(key_of(guard.id, setting));
            }
        }
    }
}

void Batteries::mark_low(const Guard &guard, const RuntimeSetting &setting, const shared::instant &now) {
    const __u64 until_us = setting.time_us + guard.max_age_us - now.wall_offset_us;
    try {
        maps_.low_batteries.set(key_of(guard.id, setting), {until_us});
    } catch (const std::system_error &failure) {
        if (failure.code() != std::errc::argument_list_too_long) throw;
        overflowed_ = true;
    }
}

// Adds the low devices before it removes the others, so that a device that stays low is never missing from the map.
void Batteries::rebuild() {
    const shared::instant now = clock_.now();
    BucketKeySet low;
    overflowed_ = false;
    runtime_settings_.for_each(SettingKind::battery, [&](const RuntimeSetting &setting) {
        for (const Guard &guard : *guards_) {
            if (!guard.refuses(setting, unix_us(now))) continue;
            mark_low(guard, setting, now);
            low.insert(key_of(guard.id, setting));
        }
    });
    maps_.low_batteries.erase_if(
        [&](const shared::bucket_key &key, const shared::low_battery &) { return !low.contains(key); });
}

void Batteries::drop_old_reports() {
    const std::lock_guard lock(mutex_);
    const __u64 now_us = clock_.now().now_us;
    maps_.low_batteries.erase_if(
        [&](const shared::bucket_key &, const shared::low_battery &entry) { return entry.until_us <= now_us; });
    if (overflowed_) rebuild();
}

} // namespace penstock
