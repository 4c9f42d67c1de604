// The fleet's true balances and its list of hosts, as Redis keeps them.
#pragma once

#include <functional>
#include <span>

#include "daemon/fleet/redis.h"
#include "daemon/fleet/trade.h"

namespace penstock {

struct Roll {
    // Names what Redis has remembered without a break. It changes when Redis is emptied, restarted or replaced.
    std::int64_t epoch = 0;
    unsigned hosts = 0;
    std::int64_t time_us = 0; // Unix time by Redis's clock, the only one that the fleet goes by
};

struct SharedBalance {
    shared::bucket_key key;
    shared::figures figures; // those last imposed; their id is 0
    shared::balance balance; // time_us is counted from now
};

// Composes one host's commands and reads their replies.
class Bank {
public:
    explicit Bank(std::string host) : host_(std::move(host)) {}

    // For simulations: Redis takes this for the time from now on. It must lie in the future.
    void supply_time(std::int64_t unix_us) { supplied_us_ = unix_us; }

    // Call once on each connection. The first roll after it starts a new epoch if Redis has restarted.
    void prepare(Redis &redis);

    // A host that has not answered the roll for ten seconds is no longer counted.
    RedisCommand answer_roll();
    RedisCommand leave() const;
    static Roll read_roll(const RedisReply &reply);

    // `unix_us` is roughly Redis's time, and says which month it is.
    RedisCommand trade(std::span<const Bid> bids, std::int64_t epoch, std::int64_t unix_us) const;
    // Nothing if the epoch has ended, and then nothing was done.
    static std::optional<std::vector<Grant>> read_grants(const RedisReply &reply, std::size_t bids);

    // The place of the newest notice, and a command that waits some seconds for those after a place.
    static std::string latest_notice(Redis &redis);
    static RedisCommand await_notices(const std::string &after);
    // Leaves out this host's own, and moves `place` on.
    std::vector<Notice> read_notices(const RedisReply &reply, std::string &place) const;

    // Of one key or of all. A key whose balance is full may be left out.
    void for_each_balance(Redis &redis, const std::optional<shared::bucket_key> &only,
                          const std::function<void(const SharedBalance &)> &visit) const;

private:
    std::string host_;
    std::int64_t supplied_us_ = 0;
    bool redis_is_new_ = false;
};

} // namespace penstock
