// Remembers battery levels, and tells the kernel which devices are too low.
//
// A device's fact has its level for a value, followed by the limits that found it low. That list is all the history
// that `resume_battery` needs.
#include "daemon/control/batteries.h"

#include <fmt/core.h>

#include "daemon/balances/keys.h"
#include "daemon/control/unix_time.h"
#include "daemon/kernel/kernel.h"
#include "daemon/policy/names.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

double percent_of(const Fact &fact) { return std::strtod(fact.value->c_str(), nullptr); }

shared::bucket_key key_of(std::uint32_t limit, const Fact &fact) {
    return make_key(limit, shared::KEY_NAMED, fact.key);
}

} // namespace

bool Batteries::Guard::finds_low(const Fact &fact) const {
    if (!fact.value) return false;
    const std::vector<std::string_view> words = split(*fact.value, " ");
    return finds_low(percent_of(fact), std::find(words.begin() + 1, words.end(), limit) != words.end());
}

bool Batteries::Guard::refuses(const Fact &fact, std::int64_t now_us) const {
    return fact.time_us + max_age_us > now_us && finds_low(fact);
}

Batteries::Batteries(Kernel &kernel, Facts &facts)
    : kernel_(kernel), facts_(facts),
      periodic_("cannot drop old battery reports", std::chrono::minutes(1), [this] { drop_old_reports(); }) {
    facts.observe(FactKind::battery, [this](std::span<const Fact> changed) { enforce(changed); });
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
    std::vector<Fact> facts = facts_.find(FactKind::battery, devices);

    const std::vector<Guard> in_force = guards();
    const std::int64_t now_us = unix_us(kernel_.now());
    for (const BatteryReport &report : reports) {
        Fact &fact = *std::ranges::lower_bound(facts, report.device, {}, &Fact::key);
        std::string value = fmt::format("{}", report.percent);
        for (const Guard &guard : in_force) {
            if (guard.finds_low(report.percent, guard.finds_low(fact))) value += " " + guard.limit;
        }
        fact.value = std::move(value);
        fact.time_us = now_us;
    }
    if (!facts.empty()) facts_.announce(facts);
}

void Batteries::for_each(const std::function<void(const BatteryLevel &)> &visit) const {
    const std::vector<Guard> in_force = guards();
    const std::int64_t now_us = unix_us(kernel_.now());
    facts_.for_each(FactKind::battery, [&](const Fact &fact) {
        const bool is_low =
            std::ranges::any_of(in_force, [&](const Guard &guard) { return guard.refuses(fact, now_us); });
        visit({{fact.key, percent_of(fact)}, fact.time_us, is_low});
    });
}

std::vector<Batteries::Guard> Batteries::guards() const {
    const std::lock_guard lock(mutex_);
    return guards_.value();
}

void Batteries::enforce(std::span<const Fact> facts) {
    const std::lock_guard lock(mutex_);
    if (!guards_) return;
    const shared::instant now = kernel_.now();
    for (const Guard &guard : *guards_) {
        for (const Fact &fact : facts) {
            if (guard.refuses(fact, unix_us(now))) {
                mark_low(guard, fact, now);
            } else {
                kernel_.maps().low_batteries.erase(key_of(guard.id, fact));
            }
        }
    }
}

void Batteries::mark_low(const Guard &guard, const Fact &fact, const shared::instant &now) {
    const __u64 until_us = fact.time_us + guard.max_age_us - now.wall_offset_us;
    try {
        kernel_.maps().low_batteries.set(key_of(guard.id, fact), {until_us});
    } catch (const std::system_error &failure) {
        if (failure.code() != std::errc::argument_list_too_long) throw;
        overflowed_ = true;
    }
}

// A device that stays low is never out of the table, not even for a moment.
void Batteries::rebuild() {
    const shared::instant now = kernel_.now();
    BucketKeySet low;
    overflowed_ = false;
    facts_.for_each(FactKind::battery, [&](const Fact &fact) {
        for (const Guard &guard : *guards_) {
            if (!guard.refuses(fact, unix_us(now))) continue;
            mark_low(guard, fact, now);
            low.insert(key_of(guard.id, fact));
        }
    });
    kernel_.maps().low_batteries.erase_if(
        [&](const shared::bucket_key &key, const shared::low_battery &) { return !low.contains(key); });
}

void Batteries::drop_old_reports() {
    const std::lock_guard lock(mutex_);
    const __u64 now_us = kernel_.now().now_us;
    kernel_.maps().low_batteries.erase_if(
        [&](const shared::bucket_key &, const shared::low_battery &entry) { return entry.until_us <= now_us; });
    if (overflowed_) rebuild();
}

} // namespace penstock
