// What this host remembers of its fleet.
#include "daemon/fleet/membership.h"

#include <algorithm>

#include "daemon/control/unix_time.h"
#include "daemon/kernel/kernel.h"
#include "daemon/store/database.h"

namespace penstock {
namespace {

constexpr std::int64_t second_us = SECOND_US;

std::int64_t since_boot_us() { return static_cast<std::int64_t>(boot_clock_us()); }

} // namespace

Membership::Membership(const Kernel &kernel, Database &database) : kernel_(kernel), database_(database) {
    DatabaseReader reader(database_);
    Statement row = reader.prepare("SELECT epoch, hosts, skew FROM fleet_membership");
    if (row.next()) saved_ = {row.integer(0), row.integer(1), row.integer(2)};
    epoch_ = saved_.epoch;
    hosts_ = last_count_ = static_cast<unsigned>(saved_.hosts);
    time_at_boot_us_ = unix_us(kernel_.now()) + saved_.skew_s * second_us - since_boot_us();
}

std::int64_t Membership::fleet_time_us() const { return time_at_boot_us_ + since_boot_us(); }

std::int64_t Membership::skew_us() const { return fleet_time_us() - unix_us(kernel_.now()); }

void Membership::update(unsigned hosts, std::int64_t fleet_time_us) {
    // The first host back after an outage finds the roll empty, so a lower count holds only once it is repeated.
    hosts_ = std::max(hosts, last_count_.exchange(hosts));
    time_at_boot_us_ = fleet_time_us - since_boot_us();
}

void Membership::save() {
    const std::lock_guard lock(saving_);
    const Saved current{epoch_, hosts_, skew_us() / second_us};
    if (current == saved_) return;
    Transaction transaction(database_);
    transaction.prepare("REPLACE INTO fleet_membership VALUES (1, ?, ?, ?)")
        .run(current.epoch, current.hosts, current.skew_s);
    transaction.commit();
    saved_ = current;
}

} // namespace penstock
