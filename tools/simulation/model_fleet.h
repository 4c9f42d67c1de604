// A fleet on a supplied clock. The lease planners, the scripts and Redis are real; kernels and the network are
// modelled.
#pragma once

#include <deque>
#include <map>

#include "daemon/fleet/lease_planner.h"
#include "daemon/fleet/redis_store.h"
#include "tools/simulation/model_kernel.h"

namespace penstock {

// What has become of one key's requests.
struct Tally {
    std::uint64_t requests = 0, admitted = 0, parked = 0, lease_requests = 0;
    std::uint64_t admitted_by_one_host = 0;
    std::uint64_t longest_wait_us = 0;
    shared::balance one_hosts_balance{};
};

class ModelFleet {
public:
    using Tallies = std::unordered_map<shared::bucket_key, Tally, KeyHash, KeyEqual>;

    // Empties Redis.
    ModelFleet(Redis &redis, unsigned hosts, std::uint64_t round_trip_us);

    void request(unsigned host, const ModelRequest &request);
    void advance(std::uint64_t time_us);

    // Each takes effect once the host's round trip in progress has ended.
    void cut_off(unsigned host);
    void reconnect(unsigned host);

    const Tallies &tallies() const { return tallies_; }
    std::uint64_t round_trips() const { return round_trips_; }
    std::size_t open_leases() const;
    // In Redis, with spare tokens as unspent.
    std::uint32_t remaining(const ModelRequest &request);

private:
    struct Parked {
        ModelRequest request;
        std::uint64_t since_us;
    };

    struct Host {
        Host(unsigned number, const std::uint64_t &now_us);

        ModelKernel kernel;
        LeasePlanner planner;
        RedisStore store;
        std::deque<Parked> parked;
        std::size_t parked_in_round = 0;
        std::vector<Notice> notices;
        std::uint64_t wakes_us = UINT64_MAX;
        bool is_in_round = false, is_alone = false;
    };

    void at(std::uint64_t time_us, std::function<void()> event) { events_.emplace(time_us, std::move(event)); }
    void decide(Host &host, const Parked &request, bool has_waited);
    void wake_when_due(Host &host);
    void begin_round(Host &host);
    void request_leases(Host &host);
    void end_round(Host &host);
    void spread_notices();
    std::int64_t redis_time_us() const;

    Redis &redis_;
    const std::uint64_t one_way_us_;
    std::uint64_t now_us_ = SECOND_US;
    std::deque<Host> hosts_;
    std::multimap<std::uint64_t, std::function<void()>> events_;
    Tallies tallies_;
    std::string notices_cursor_;
    bool will_spread_notices_ = false;
    std::uint64_t round_trips_ = 0;
};

} // namespace penstock
