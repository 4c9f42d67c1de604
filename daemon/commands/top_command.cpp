// The daemon's side of `penstock top`.

#include <set>

#include <nlohmann/json.hpp>

#include "daemon/balances/bucket_reader.h"
#include "daemon/commands/commands.h"
#include "daemon/policy/names.h"
#include "daemon/support/printable.h"
#include "daemon/support/unix_time.h"
#include "daemon/telemetry/event_feed.h"

namespace penstock {
namespace {

using nlohmann::json;

constexpr std::size_t rows_max = 1000;
constexpr std::int64_t recent_us = 10 * SECOND_US;

using Results = std::unordered_map<shared::bucket_key, std::string, KeyHash, KeyEqual>;

// The result of the latest event of each key that was recently over its limit.
Results recent_results(EventFeed &feed, const Policy &policy, const shared::instant &now) {
    Results results;
    EventFeed::Cursor oldest;
    for (const Event &event : feed.read(oldest).events) {
        const Limit *limit = policy.find_limit(event.limit);
        if (!limit || event.time_us < unix_us(now) - recent_us) continue;
        results[make_key(limit->id, event.by_address ? shared::KEY_ADDRESS : shared::KEY_NAMED, event.key)] =
            event.result;
    }
    return results;
}

struct Row {
    shared::bucket_key key;
    CountedBalance counted;
    const std::string *result; // null unless it has lately been over its limit
    __u64 charged_us;

    double used() const { return static_cast<double>(counted.balance.spent) / counted.params.token_units; }
    auto rank() const { return std::tuple(result != nullptr, used(), charged_us); }
    bool operator<(const Row &other) const { return rank() > other.rank(); } // the busier comes first
};

json row_json(const Row &row, const BucketReader &reader, const Maps &maps) {
    const auto &[params, balance] = row.counted;
    json item{{"limit", reader.limit_of(row.key)->declared.name},
              {"key", printable(shown_key(maps, row.key))},
              {"capacity", params.capacity},
              {"remaining", shared::remaining(&balance, &params)},
              {"used", row.used()},
              {"over", row.result ? json(*row.result) : json()}};
    if (!shared::kind_has(params.kind, shared::HOLDS_SLOTS)) {
        item["refill"] = static_cast<double>(params.refill_units) * SECOND_US / params.token_units;
    }
    return item;
}

// Takes "rows". Sends one object: the totals so far, and the keys that have used most of their limits.
void send_top(Exchange &exchange, EventFeed &feed, const Maps &maps, const shared::settings &settings,
              const LimitClock &clock, const ActivePolicy &active_policy) {
    const std::size_t wanted = std::clamp<std::size_t>(exchange.arguments().at("rows"), 1, rows_max);
    const shared::instant now = clock.now();
    const shared::counters counters = maps.total_counters();
    BucketReader reader(maps, active_policy);
    const Results results = recent_results(feed, reader.generation().policy, now);

    std::multiset<Row> busiest;
    std::size_t buckets = 0;
    maps.buckets.for_each([&](const shared::bucket_key &key, const shared::bucket &bucket) {
        const auto counted = reader.read(key, bucket);
        if (!counted) return;
        buckets++;
        const auto result = results.find(key);
        const Row row{key, counted->at(now.now_us), result == results.end() ? nullptr : &result->second,
                      bucket.balance.time_us};
        if (busiest.size() == wanted && !(row < *busiest.rbegin())) return;
        busiest.insert(row);
        if (busiest.size() > wanted) busiest.erase(std::prev(busiest.end()));
    });

    json report{{"seconds", static_cast<double>(now.now_us) / SECOND_US},
                {"observing", read_shared(settings.observing)},
                {"buckets", buckets},
                {"keys", json::array()}};
    report["requests"] = by_result(counters.results);
    for (const Row &row : busiest) report["keys"].push_back(row_json(row, reader, maps));
    exchange.send(report);
}

} // namespace

void add_top_command(Handlers &handlers, const Maps &maps, const shared::settings &settings, const LimitClock &clock,
                     const ActivePolicy &active_policy, EventFeed &feed) {
    handlers.commands["top"] = [&](Exchange &exchange) {
        send_top(exchange, feed, maps, settings, clock, active_policy);
    };
}

} // namespace penstock
