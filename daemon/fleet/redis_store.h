// The fleet's true balances and its list of hosts, as Redis keeps them.
#pragma once

#include <functional>
#include <span>

#include "daemon/fleet/lease_messages.h"
#include "daemon/fleet/redis.h"

namespace penstock {

struct Heartbeat {
    std::int64_t epoch = 0; // 0 if one has ended and no host has begun the next
    unsigned hosts = 0;
    std::int64_t time_us = 0; // Unix time by Redis's clock, the only one that the fleet goes by
};

struct SharedBalance {
    shared::bucket_key key;
    shared::params params;   // those that the key was last used with; their id is 0
    shared::balance balance; // time_us is counted from now
};

// Composes one host's commands and reads their replies. Read each reply before composing the next command.
//
// An epoch is a stretch of time in which Redis has lost nothing. It ends when Redis is emptied, restarted or replaced
// by a replica. Each host then tells Redis again all the balances and changes that it knows.
// Belongs to the `fleet-leases` thread.
class RedisStore {
public:
    explicit RedisStore(std::string host) : host_(std::move(host)) {}

    // For simulations: Redis takes this for the time from now on. It must lie in the future.
    void supply_time(std::int64_t unix_us) { supplied_us_ = unix_us; }

    // Call once on each connection. Enters Redis's epoch, or begins a new one if Redis may have lost anything.
    // `last_epoch` is the last one that this host was in, or 0.
    void join(Redis &redis, std::int64_t last_epoch);
    std::int64_t epoch() const { return epoch_; }

    // A host that has sent no heartbeat for ten seconds is no longer counted.
    RedisCommand heartbeat();
    RedisCommand leave();
    Heartbeat read_heartbeat(const RedisReply &reply);

    // `unix_us` is roughly Redis's time, and says which month it is.
    RedisCommand request_leases(std::span<const LeaseRequest> requests, std::int64_t unix_us);
    // Nothing if the epoch has ended, and then nothing was done.
    std::optional<std::vector<Grant>> read_grants(const RedisReply &reply, std::size_t requests);

    // A cursor is the id of the last stream entry read. The command waits some seconds for notices after one.
    static std::string latest_notice(Redis &redis);
    static RedisCommand await_notices(const std::string &after);
    // Leaves out this host's own notices, and moves `cursor` on.
    std::vector<Notice> read_notices(const RedisReply &reply, std::string &cursor) const;

    // Of one key or of all. A key whose balance is full may be left out.
    void for_each_balance(Redis &redis, const std::optional<shared::bucket_key> &only,
                          const std::function<void(const SharedBalance &)> &visit);

private:
    // Adds the keys and arguments that lua/prelude.lua takes.
    RedisCommand script_call(const RedisScript &script, std::vector<std::string> keys, nlohmann::json arguments);

    std::string host_;
    std::int64_t supplied_us_ = 0;
    std::int64_t epoch_ = 0;
    std::uint64_t last_call_ = 0, last_answered_ = 0;
};

} // namespace penstock
