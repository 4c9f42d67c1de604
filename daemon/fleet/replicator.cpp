// The thread that passes changes between this host's journal and Redis.
#include "daemon/fleet/replicator.h"

#include <utility>

#include "daemon/control/facts.h"
#include "daemon/fleet/membership.h"
#include "daemon/fleet/scripts.h"
#include "daemon/support/log.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr const char *changes_key = "penstock:changes";
constexpr std::size_t changes_per_commit = 2000;
// Leases wait while Redis works on these.
constexpr std::size_t changes_per_command = 100;

RedisCommand publication(std::span<const Change> changes) {
    std::vector<std::string> arguments{std::to_string(removal_memory_us)};
    for (const Change &change : changes) {
        arguments.push_back(static_cast<char>(change.kind) + change.key);
        arguments.push_back(change.value ? "=" + *change.value : "");
        arguments.push_back(std::to_string(change.time_us));
        arguments.push_back(std::to_string(change.version));
    }
    return publish_script().command({changes_key, "penstock:versions", "penstock:removals"}, arguments);
}

// A later version on another host may have more.
bool is_known(int kind) {
    return kind == token_kind ||
           (kind >= static_cast<int>(FactKind::limit_override) && kind <= static_cast<int>(FactKind::battery));
}

std::vector<Change> changes_in(const RedisReply &reply, std::string &place) {
    std::vector<Change> changes;
    for (const std::vector<std::string> &values : read_entries(reply, place)) {
        const std::string &name = values.at(0), &value = values.at(1);
        if (!is_known(name.at(0))) continue;
        changes.push_back({.kind = name.at(0),
                           .key = name.substr(1),
                           .value = value.empty() ? std::nullopt : std::optional(value.substr(1)),
                           .time_us = parse_number<std::int64_t>(values.at(2)).value_or(0),
                           .version = parse_number<std::int64_t>(values.at(3)).value_or(0)});
    }
    return changes;
}

} // namespace

Replicator::Replicator(RedisAddress address, Database &database, const Membership &membership, Enforce enforce)
    : address_(std::move(address)), journal_(database), membership_(membership), enforce_(std::move(enforce)),
      thread_([this](const std::stop_token &stop) { keep_connected(stop); }) {}

void Replicator::connect(std::int64_t epoch) {
    epoch_ = epoch;
    must_reconnect_ = true;
    bell_.ring();
}

void Replicator::announce(std::span<const Change> changes) {
    journal_.record(changes);
    bell_.ring();
}

void Replicator::keep_connected(const std::stop_token &stop) {
    const std::stop_callback wake(stop, [this] { bell_.ring(); });
    std::string last_problem;
    while (!stop.stop_requested()) {
        try {
            must_reconnect_ = false;
            epoch_ ? replicate(stop) : bell_.wait(1s);
        } catch (const std::exception &error) {
            if (std::exchange(last_problem, error.what()) != error.what()) {
                log_warning("fleet: changes are not being shared for now: " + last_problem);
            }
            if (!must_reconnect_ && !stop.stop_requested()) bell_.wait(500ms);
        }
    }
}

void Replicator::replicate(const std::stop_token &stop) {
    Redis writer(address_), reader(address_);
    writer.load(publish_script());
    if (!has_caught_up_) journal_.catch_up(membership_.skew_us());
    has_caught_up_ = true;
    Journal::Place place = journal_.place_in(epoch_);
    reader.send(await_entries(changes_key, place.entry));

    for (Clock::time_point heard = Clock::now(); !stop.stop_requested() && !must_reconnect_;) {
        if (!send_some(writer)) bell_.wait(stream_wait, {reader.descriptor()});
        if (const std::optional<RedisReply> reply = reader.receive_within(0us)) {
            std::vector<Change> changes = changes_in(*reply, place.entry);
            reader.send(await_entries(changes_key, place.entry));
            if (!changes.empty()) {
                take_in(std::move(changes));
                journal_.keep_place(place);
            }
            heard = Clock::now();
        } else if (Clock::now() - heard > 2 * stream_wait) {
            throw RedisError("Redis has stopped sending them");
        }
        if (Clock::now() >= next_forgetting_) {
            journal_.forget_old_removals(membership_.fleet_time_us());
            next_forgetting_ = Clock::now() + 24h;
        }
    }
}

bool Replicator::send_some(Redis &redis) {
    const std::vector<Change> changes = journal_.unsent(changes_per_commit);
    if (changes.empty()) return false;
    for (std::size_t at = 0; at < changes.size(); at += changes_per_command) {
        redis.call(publication(std::span(changes).subspan(at, std::min(changes_per_command, changes.size() - at))));
    }
    journal_.mark_sent(changes);
    return true;
}

// A command on this host may change the same thing between the look and the store. Then it is not known which of the
// two was put into force last, so the one that holds is put into force again.
void Replicator::take_in(std::vector<Change> changes) {
    for (bool is_repeat = false; !changes.empty(); is_repeat = true) {
        const std::vector<Change> known = journal_.look_up(changes);
        std::vector<Change> news;
        for (std::size_t i = 0; i < changes.size(); i++) {
            const Change &holding = changes[i].version >= known[i].version ? changes[i] : known[i];
            if (is_repeat || holding != known[i]) news.push_back(holding);
        }
        enforce_(news);
        changes = journal_.accept(changes, known);
    }
}

} // namespace penstock
