// A fleet on a supplied clock.
#include "tools/simulation/model_fleet.h"

namespace penstock {
namespace {

constexpr std::uint64_t notice_delay_us = 1000;

} // namespace

ModelFleet::Host::Host(unsigned number, const std::uint64_t &now_us)
    : planner([this, &now_us](shared::lease_order &order) { kernel.run_order(order, now_us); }),
      store("host " + std::to_string(number)) {}

ModelFleet::ModelFleet(Redis &redis, unsigned hosts, std::uint64_t round_trip_us)
    : redis_(redis), one_way_us_(round_trip_us / 2) {
    redis_.call({"FLUSHDB"});
    for (unsigned number = 0; number < hosts; number++) {
        RedisStore &store = hosts_.emplace_back(number, now_us_).store;
        store.supply_time(redis_time_us());
        store.join(redis_, 0);
    }
    notices_cursor_ = RedisStore::latest_notice(redis_);
}

std::int64_t ModelFleet::redis_time_us() const { return model_wall_offset_us + static_cast<std::int64_t>(now_us_); }

void ModelFleet::request(unsigned host, const ModelRequest &request) {
    Tally &tally = tallies_[request.key];
    tally.requests++;
    tally.admitted_by_one_host += admit_alone(tally.one_hosts_balance, request, now_us_);
    decide(hosts_.at(host), {request, now_us_}, false);
    wake_when_due(hosts_.at(host));
}

void ModelFleet::decide(Host &host, const Parked &request, bool has_waited) {
    const ModelKernel::Outcome outcome =
        host.kernel.decide(request.request, has_waited, host.is_alone ? hosts_.size() : 0, now_us_);
    Tally &tally = tallies_.at(request.request.key);
    tally.admitted += outcome == ModelKernel::Outcome::admitted;
    tally.longest_wait_us = std::max(tally.longest_wait_us, now_us_ - request.since_us);
    if (outcome != ModelKernel::Outcome::parked) return;
    tally.parked += !has_waited;
    host.parked.push_back(request);
}

void ModelFleet::advance(std::uint64_t time_us) {
    const std::uint64_t until_us = now_us_ + time_us;
    while (!events_.empty() && events_.begin()->first <= until_us) {
        const auto event = events_.extract(events_.begin());
        now_us_ = event.key();
        event.mapped()();
    }
    now_us_ = until_us;
}

void ModelFleet::wake_when_due(Host &host) {
    if (host.is_in_round || host.is_alone) return;
    const bool has_news = host.kernel.has_calls() || !host.notices.empty();
    const std::uint64_t due_us = std::max(now_us_, has_news ? 0 : host.planner.next_due_us().value_or(UINT64_MAX));
    if (due_us >= host.wakes_us) return;
    host.wakes_us = due_us;
    at(due_us, [this, &host] {
        if (host.wakes_us != now_us_) return;
        host.wakes_us = UINT64_MAX;
        if (!host.is_in_round && !host.is_alone) begin_round(host);
    });
}

void ModelFleet::begin_round(Host &host) {
    host.is_in_round = true;
    host.parked_in_round = host.parked.size();
    for (const Notice &notice : std::exchange(host.notices, {})) host.planner.handle(notice, now_us_);
    for (const shared::lease_call &call : host.kernel.take_calls()) host.planner.handle(call, now_us_);
    request_leases(host);
}

void ModelFleet::request_leases(Host &host) {
    const std::uint64_t sent_us = now_us_;
    const std::vector<LeaseRequest> lease_requests = host.planner.requests(now_us_);
    if (lease_requests.empty()) return end_round(host);
    round_trips_++;
    for (const LeaseRequest &lease_request : lease_requests) tallies_.at(lease_request.key).lease_requests++;

    at(now_us_ + one_way_us_, [this, &host, lease_requests, sent_us] {
        host.store.supply_time(redis_time_us());
        const RedisReply reply = redis_.call(host.store.request_leases(lease_requests, redis_time_us()));
        const std::vector<Grant> grants = host.store.read_grants(reply, lease_requests.size()).value();
        if (!std::exchange(will_spread_notices_, true)) at(now_us_ + notice_delay_us, [this] { spread_notices(); });
        at(now_us_ + one_way_us_, [this, &host, lease_requests, grants, sent_us] {
            host.planner.apply_grants(lease_requests, grants, sent_us, now_us_);
            host.planner.has_urgent() ? request_leases(host) : end_round(host);
        });
    });
}

void ModelFleet::end_round(Host &host) {
    if (host.is_alone) host.parked_in_round = host.parked.size();
    for (; host.parked_in_round; host.parked_in_round--) {
        const Parked request = host.parked.front();
        host.parked.pop_front();
        decide(host, request, true);
    }
    host.is_in_round = false;
    wake_when_due(host);
}

void ModelFleet::spread_notices() {
    will_spread_notices_ = false;
    if (RedisStore::latest_notice(redis_) == notices_cursor_) return;
    const RedisReply reply = redis_.call(RedisStore::await_notices(notices_cursor_));
    for (Host &host : hosts_) {
        for (const Notice &notice : host.store.read_notices(reply, notices_cursor_)) host.notices.push_back(notice);
        wake_when_due(host);
    }
}

void ModelFleet::cut_off(unsigned host) {
    hosts_.at(host).is_alone = true;
    if (!hosts_.at(host).is_in_round) end_round(hosts_.at(host));
}

void ModelFleet::reconnect(unsigned host) {
    Host &returning = hosts_.at(host);
    returning.is_alone = false;
    returning.kernel.take_calls();
    for (const shared::bucket_key &key : returning.kernel.leased_keys()) returning.planner.track(key, now_us_);
    wake_when_due(returning);
}

std::size_t ModelFleet::open_leases() const {
    std::size_t count = 0;
    for (const Host &host : hosts_) count += host.kernel.leased_keys().size();
    return count;
}

std::uint32_t ModelFleet::remaining(const ModelRequest &request) {
    std::uint32_t left = request.params.capacity;
    RedisStore &store = hosts_.front().store;
    store.supply_time(redis_time_us());
    store.for_each_balance(redis_, request.key, [&](const SharedBalance &found) {
        left = shared::remaining(&found.balance, &found.params);
    });
    return left;
}

} // namespace penstock
