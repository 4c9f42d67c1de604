// Keeps a recent copy of the balances in the database.
//
// The table is read in the kernel's own order, which is stable, and cut into parcels after certain keys. A parcel is
// stored with the digest of its bytes. So one whose buckets have not changed is found there and is not written again,
// and no copy of the table is ever held in memory.
#include "daemon/balances/saver.h"

#include <cstring>
#include <set>

#include "daemon/balances/orders.h"
#include "daemon/balances/parcel.h"
#include "daemon/store/database.h"
#include "daemon/support/sha256.h"

namespace penstock {
namespace {

// This and the time that a save takes stay within the ten seconds that are promised.
constexpr std::chrono::seconds save_interval{8};

constexpr std::uint64_t usual_parcel_size = 64;

class ParcelWriter {
public:
    explicit ParcelWriter(Transaction &transaction)
        : insert_(transaction.prepare("INSERT INTO balances VALUES (?, ?)")),
          remove_(transaction.prepare("DELETE FROM balances WHERE rowid = ?")) {
        for (Statement rows = transaction.prepare("SELECT digest, rowid FROM balances"); rows.next();) {
            outdated_.emplace(rows.integer(0), rows.integer(1));
        }
    }

    void add(const SavedBalance &saved) {
        parcel_.add(saved);
        if (shared::key_hash(&saved.key) % usual_parcel_size == 0 || parcel_.size() == Parcel::balances_max) write();
    }

    void finish() {
        if (parcel_.size()) write();
        std::set<std::int64_t> rows; // in order, so that each page is written once
        for (const auto &[digest, row] : outdated_) rows.insert(row);
        for (const std::int64_t row : rows) remove_.run(row);
    }

private:
    void write() {
        const auto digest = static_cast<std::int64_t>(leading_word(sha256(parcel_.bytes())));
        if (!outdated_.erase(digest)) insert_.run(digest, std::as_bytes(std::span(parcel_.bytes())));
        parcel_ = {};
    }

    Statement insert_, remove_;
    std::unordered_map<std::int64_t, std::int64_t> outdated_; // rows by their digests
    Parcel parcel_;
};

} // namespace

void BalanceSaver::start() {
    periodic_.emplace("cannot save the balances", save_interval, [this] { save_unless_idle(); });
}

void BalanceSaver::save() {
    Transaction transaction(database_);
    Gauge gauge(kernel_);
    const shared::instant now = kernel_.now();
    const Maps &maps = kernel_.maps();

    ParcelWriter writer(transaction);
    maps.buckets.for_each([&](const shared::bucket_key &key, const shared::bucket &bucket) {
        const auto counted = gauge.read(key, bucket);
        if (!counted || counted->figures.kind == shared::LIMIT_CONCURRENT || counted->is_full_at(now.now_us)) return;
        writer.add({key, shared::is_shortened(&key) ? key_text(maps, key) : "", *counted});
    });
    writer.finish();
    transaction.prepare("REPLACE INTO balances_clock VALUES (1, ?, ?)").run(now.now_us, now.wall_offset_us);
    transaction.prepare("DELETE FROM refills").run();
    transaction.commit();
}

void BalanceSaver::refill(std::span<const shared::bucket_key> keys) {
    Transaction transaction(database_);
    std::vector<shared::bucket_order> orders;
    for (const shared::bucket_key &key : keys) {
        orders.push_back({.key = key});
        transaction.prepare("REPLACE INTO refills VALUES (?)").run(std::as_bytes(std::span(&key, 1)));
    }
    order_buckets(kernel_, shared::OPERATION_REFILL, orders);
    transaction.commit();
}

// An open connection may yet get a refund, which no counter shows.
void BalanceSaver::save_unless_idle() {
    const shared::counters counters = kernel_.counters();
    const __u32 generation = kernel_.generation()->block->generation;
    const __s64 wall_offset_us = kernel_.now().wall_offset_us;
    const bool clock_was_set = std::abs(wall_offset_us - wall_offset_us_) > static_cast<__s64>(SECOND_US);
    const bool idle = counters.flows_opened == counters.flows_closed && generation == generation_ && !clock_was_set &&
                      std::memcmp(&counters, &counters_, sizeof(counters)) == 0;
    if (idle) return;

    save();
    counters_ = counters;
    generation_ = generation;
    wall_offset_us_ = wall_offset_us;
}

} // namespace penstock
