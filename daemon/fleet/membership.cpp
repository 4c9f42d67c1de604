// What this host remembers of its fleet.
#include "daemon/fleet/membership.h"

#include <algorithm>

#include "daemon/store/database.h"
#include "daemon/support/log.h"
#include "daemon/support/unix_time.h"

namespace penstock {
namespace {

constexpr std::int64_t second_us = SECOND_US;

std::int64_t since_boot_us() { return static_cast<std::int64_t>(boot_clock_us()); }

} // namespace

Membership::Membership(const LimitClock &clock, Database &database) : clock_(clock), database_(database) {
    DatabaseReader reader(database_);
    Statement row = reader.prepare("SELECT epoch, hosts, skew FROM fleet_membership");
    if (row.next()) saved_ = {row.integer(0), row.integer(1), row.integer(2)};
    epoch_ = saved_.epoch;
    hosts_ = last_count_ = static_cast<unsigned>(saved_.hosts);
    time_at_boot_us_ = unix_us(clock_.now()) + saved_.skew_s * second_us - since_boot_us();
}

std::int64_t Membership::fleet_time_us() const { return time_at_boot_us_ + since_boot_us(); }

std::int64_t Membership::skew_us() const { return fleet_time_us() - unix_us(clock_.now()); }

void Membership::update(unsigned hosts, std::int64_t fleet_time_us, std::uint64_t sent_us) {
    // The first host back after an outage counts only itself, so a lower count holds only once it is repeated.
    hosts_ = std::max(hosts, last_count_.exchange(hosts));
    // Redis read its clock at some point of the round trip. This clock moves only as far as it must to agree with that.
    // Otherwise one slow answer could set it back, which would make a new command seem older than the one that it
    // replaces.
    time_at_boot_us_ = std::clamp(time_at_boot_us_.load(), fleet_time_us - since_boot_us(),
                                  fleet_time_us - static_cast<std::int64_t>(sent_us));
}

void Membership::save() {
    const std::lock_guard lock(saving_);
    const Saved current{epoch_, hosts_, skew_us() / second_us};
    if (current == saved_) return;
    try {
        Transaction transaction(database_);
        transaction.prepare("REPLACE INTO fleet_membership VALUES (1, ?, ?, ?)")
            .run(current.epoch, current.hosts, current.skew_s);
        transaction.commit();
        saved_ = current;
        is_failing_ = false;
    } catch (const std::exception &error) {
        if (!is_failing_) log_error(std::string("cannot save what is known of the fleet: ") + error.what());
        is_failing_ = true;
    }
}

} // namespace penstock
