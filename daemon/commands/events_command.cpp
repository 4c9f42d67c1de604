// The daemon's side of `penstock events`.

#include <nlohmann/json.hpp>

#include "daemon/commands/commands.h"
#include "daemon/policy/normal_forms.h"
#include "daemon/policy/suffixes.h"
#include "daemon/support/printable.h"
#include "daemon/support/strings.h"
#include "daemon/support/unix_time.h"
#include "daemon/telemetry/event_feed.h"

namespace penstock {
namespace {

constexpr std::chrono::milliseconds follow_interval(100);

// Picks the events whose key, one part of whose key, or whose address is the one that was asked for.
class KeyFilter {
public:
    KeyFilter(const std::string &key, const ActivePolicy &active_policy)
        : key_(printable(key)), as_capture_(normal_segment(key)), generation_(active_policy.generation()) {
        stripped_ = normal_segment(without_suffix(key, generation_->policy.strip_suffixes));
        if (const auto address = parse_address(key)) address_ = address_text(*address);
    }

    bool accepts(const Event &event) const {
        if (key_.empty() || event.key == key_ || event.address == address_) return true;
        const Limit *limit = generation_->policy.find_limit(event.limit);
        if (!limit) return false;
        const auto has_part = [&](const std::string &part) {
            if (limit->per.size() < 2) return event.key == part;
            return (' ' + event.key + ' ').find(' ' + part + ' ') != std::string::npos;
        };
        return has_part(key_) ||
               (limit->is_per(shared::PART_CAPTURE) && (has_part(as_capture_) || has_part(stripped_)));
    }

private:
    std::string key_, as_capture_, stripped_, address_;
    std::shared_ptr<const Generation> generation_;
};

nlohmann::json event_json(const Event &event) {
    nlohmann::json item;
    item["time"] = utc_text(event.time_us);
    item["result"] = event.result;
    if (!event.reason.empty()) item["reason"] = event.reason;
    item["limit"] = event.limit;
    item["key"] = event.key;
    item["address"] = event.address;
    item["method"] = event.method;
    item["path"] = event.path;
    item["wait"] = event.wait;
    item["observed"] = event.observed;
    item["count"] = event.count;
    return item;
}

} // namespace

void add_events_command(Handlers &handlers, const ActivePolicy &active_policy, EventFeed &feed) {
    // Takes "since_us" and "key", both optional. Sends events, {"skipped": N} for any that are missing, and without
    // "since_us" first {"following": true}.
    handlers.commands["events"] = [&](Exchange &exchange) {
        const nlohmann::json &arguments = exchange.arguments();
        const KeyFilter filter(arguments.value("key", ""), active_policy);
        const auto send = [&](const Event &event) {
            if (filter.accepts(event)) exchange.send(event_json(event));
        };
        const auto send_skipped = [&](std::uint64_t count) {
            if (count) exchange.send({{"skipped", count}});
        };
        if (arguments.contains("since_us")) {
            return send_skipped(feed.read_history(std::chrono::microseconds(arguments.at("since_us")), send));
        }

        EventFeed::Cursor cursor = feed.latest();
        exchange.send({{"following", true}});
        // Under a flood every read skips some events, so the count is sent only once a second.
        std::uint64_t skipped = 0;
        for (unsigned round = 1; exchange.pause(follow_interval); round++) {
            const EventFeed::Batch batch = feed.read(cursor);
            for (const Event &event : batch.events) send(event);
            skipped += batch.skipped;
            if (round % (std::chrono::seconds(1) / follow_interval) == 0) send_skipped(std::exchange(skipped, 0));
        }
    };
}

} // namespace penstock
