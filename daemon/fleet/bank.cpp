// The fleet's true balances and its list of hosts, as Redis keeps them.
#include "daemon/fleet/bank.h"

#include <array>
#include <unordered_set>
#include <utility>

#include "daemon/fleet/bytes.h"
#include "daemon/fleet/scripts.h"
#include "daemon/support/sha256.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

constexpr const char *notices_key = "penstock:notices";
constexpr const char *epoch_key = "penstock:epoch";
constexpr const char *roll_key = "penstock:hosts";
constexpr const char *balance_prefix = "penstock:b:";

std::string record_name(const shared::bucket_key &key) {
    constexpr std::size_t digits = 32;
    return balance_prefix + hex_text(sha256(to_bytes(key))).substr(0, digits);
}

// A figures' id is the host's own.
std::string common_bytes(shared::figures figures) {
    figures.id = 0;
    return to_bytes(figures);
}

// `unix_us` lags Redis's clock a little, and a window must never open already ended. So one that opens in the last
// second of a month lasts through the next.
std::uint64_t new_window_us(const shared::figures &figures, std::int64_t unix_us) {
    if (figures.period_us) return figures.period_us;
    const shared::instant soon{.now_us = SECOND_US, .wall_offset_us = unix_us};
    return SECOND_US + shared::month_at(&soon).left_us;
}

// In the order that the script's read_bid() expects.
std::string packed_numbers(const Bid &bid, std::int64_t unix_us) {
    const shared::figures &figures = bid.figures;
    const auto real = [](auto number) { return static_cast<double>(number); };
    const std::array numbers{real(figures.capacity),
                             figures.refill_units ? real(figures.refill_units) / real(figures.token_units) : 0.0,
                             real(new_window_us(figures, unix_us)),
                             real(bid.imposes_figures),
                             real(bid.figures_age_us),
                             real(bid.refills),
                             real(bid.need),
                             real(bid.least_cost),
                             real(bid.want),
                             real(bid.kept),
                             real(bid.returned),
                             real(bid.refunded),
                             real(bid.debt),
                             real(bid.restored_millionths),
                             real(bid.window_left_us)};
    return {reinterpret_cast<const char *>(numbers.data()), sizeof numbers};
}

} // namespace

void Bank::prepare(Redis &redis) {
    // A Redis that restarts from a snapshot has its old epoch, and has forgotten what came after the snapshot.
    redis_is_new_ |= redis.load(roll_script());
    redis.load(trade_script());
}

RedisCommand Bank::answer_roll() {
    const char *purpose = std::exchange(redis_is_new_, false) ? "renew" : "join";
    return roll_script().command({notices_key, epoch_key, roll_key}, {host_, std::to_string(supplied_us_), purpose});
}

RedisCommand Bank::leave() const {
    return roll_script().command({notices_key, epoch_key, roll_key}, {host_, std::to_string(supplied_us_), "leave"});
}

Roll Bank::read_roll(const RedisReply &reply) {
    return {.epoch = reply[0].number, .hosts = static_cast<unsigned>(reply[1].number), .time_us = reply[2].number};
}

RedisCommand Bank::trade(std::span<const Bid> bids, std::int64_t epoch, std::int64_t unix_us) const {
    std::vector<std::string> keys{notices_key, epoch_key};
    std::vector<std::string> arguments{host_, std::to_string(supplied_us_), std::to_string(epoch)};
    for (const Bid &bid : bids) {
        keys.push_back(record_name(bid.key));
        arguments.push_back(to_bytes(bid.key));
        arguments.push_back(common_bytes(bid.figures));
        arguments.push_back(packed_numbers(bid, unix_us));
    }
    return trade_script().command(keys, arguments);
}

std::optional<std::vector<Grant>> Bank::read_grants(const RedisReply &reply, std::size_t bids) {
    if (reply.items.empty()) return std::nullopt;
    std::vector<Grant> grants;
    for (std::size_t i = 0; i < bids; i++) {
        const auto number = [&](std::size_t at) { return static_cast<std::uint64_t>(reply[i][at].number); };
        grants.push_back({number(0), number(1), number(2), number(3), number(4) != 0});
    }
    return grants;
}

std::string Bank::latest_notice(Redis &redis) {
    const RedisReply reply = redis.call({"XREVRANGE", notices_key, "+", "-", "COUNT", "1"});
    return reply.items.empty() ? "0" : reply[0][0].text;
}

RedisCommand Bank::await_notices(const std::string &after) { return await_entries(notices_key, after); }

std::vector<Notice> Bank::read_notices(const RedisReply &reply, std::string &place) const {
    std::vector<Notice> notices;
    for (const std::vector<std::string> &values : read_entries(reply, place)) {
        if (values.at(1) == host_) continue;
        notices.push_back({.kind = static_cast<Notice::Kind>(parse_number<int>(values.at(0)).value_or(0)),
                           .key = from_bytes<shared::bucket_key>(values.at(2)),
                           .tokens = parse_number<std::uint64_t>(values.at(3)).value_or(0)});
    }
    return notices;
}

void Bank::for_each_balance(Redis &redis, const std::optional<shared::bucket_key> &only,
                            const std::function<void(const SharedBalance &)> &visit) const {
    redis.load(read_script());
    const auto read = [&](const std::vector<std::string> &keys) {
        const RedisReply reply = redis.call(read_script().command(keys, {host_, std::to_string(supplied_us_)}));
        for (const RedisReply &record : reply.items) {
            const auto figures = from_bytes<shared::figures>(record[1].text);
            visit({from_bytes<shared::bucket_key>(record[0].text),
                   figures,
                   {.spent = to_units(record[2].number, figures), .time_us = static_cast<__u64>(record[3].number)}});
        }
    };
    if (only) return read({notices_key, record_name(*only)});

    std::unordered_set<std::size_t> seen; // SCAN may give a key twice
    std::string cursor = "0";
    do {
        const RedisReply page =
            redis.call({"SCAN", cursor, "MATCH", std::string(balance_prefix) + "*", "COUNT", "200"});
        cursor = page[0].text;
        std::vector<std::string> keys{notices_key};
        for (const RedisReply &name : page[1].items) {
            if (seen.insert(std::hash<std::string>()(name.text)).second) keys.push_back(name.text);
        }
        if (keys.size() > 1) read(keys);
    } while (cursor != "0");
}

} // namespace penstock
