// A fleet on a supplied clock.
#include "tools/simulation/model_fleet.h"

namespace penstock {
namespace {

constexpr std::uint64_t notice_delay_us = 1000;

} // namespace

ModelFleet::Host::Host(unsigned number, const std::uint64_t &now_us)
    : book([this, &now_us](shared::lease_order &order) { kernel.carry_out(order, now_us); }),
      bank("host " + std::to_string(number)) {}

ModelFleet::ModelFleet(Redis &redis, unsigned hosts, std::uint64_t round_trip_us)
    : redis_(redis), one_way_us_(round_trip_us / 2) {
    redis_.call({"FLUSHDB"});
    for (unsigned number = 0; number < hosts; number++) {
        Bank &bank = hosts_.emplace_back(number, now_us_).bank;
        bank.supply_time(redis_time_us());
        bank.join(redis_, 0);
    }
    notices_place_ = Bank::latest_notice(redis_);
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
    if (host.is_trading || host.is_alone) return;
    const bool has_news = host.kernel.has_calls() || !host.notices.empty();
    const std::uint64_t due_us = std::max(now_us_, has_news ? 0 : host.book.next_due_us().value_or(UINT64_MAX));
    if (due_us >= host.wakes_us) return;
    host.wakes_us = due_us;
    at(due_us, [this, &host] {
        if (host.wakes_us != now_us_) return;
        host.wakes_us = UINT64_MAX;
        if (!host.is_trading && !host.is_alone) begin_round(host);
    });
}

void ModelFleet::begin_round(Host &host) {
    host.is_trading = true;
    host.parked_in_round = host.parked.size();
    for (const Notice &notice : std::exchange(host.notices, {})) host.book.hear(notice, now_us_);
    for (const shared::lease_call &call : host.kernel.take_calls()) host.book.hear(call, now_us_);
    trade(host);
}

void ModelFleet::trade(Host &host) {
    const std::uint64_t sent_us = now_us_;
    const std::vector<Bid> bids = host.book.bids(now_us_);
    if (bids.empty()) return end_round(host);
    trades_++;
    for (const Bid &bid : bids) tallies_.at(bid.key).bids++;

    at(now_us_ + one_way_us_, [this, &host, bids, sent_us] {
        host.bank.supply_time(redis_time_us());
        const RedisReply reply = redis_.call(host.bank.trade(bids, redis_time_us()));
        const std::vector<Grant> grants = host.bank.read_grants(reply, bids.size()).value();
        if (!std::exchange(will_spread_notices_, true)) at(now_us_ + notice_delay_us, [this] { spread_notices(); });
        at(now_us_ + one_way_us_, [this, &host, bids, grants, sent_us] {
            host.book.settle(bids, grants, sent_us, now_us_);
            host.book.is_pressed() ? trade(host) : end_round(host);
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
    host.is_trading = false;
    wake_when_due(host);
}

void ModelFleet::spread_notices() {
    will_spread_notices_ = false;
    if (Bank::latest_notice(redis_) == notices_place_) return;
    const RedisReply reply = redis_.call(Bank::await_notices(notices_place_));
    for (Host &host : hosts_) {
        for (const Notice &notice : host.bank.read_notices(reply, notices_place_)) host.notices.push_back(notice);
        wake_when_due(host);
    }
}

void ModelFleet::cut_off(unsigned host) {
    hosts_.at(host).is_alone = true;
    if (!hosts_.at(host).is_trading) end_round(hosts_.at(host));
}

void ModelFleet::reconnect(unsigned host) {
    Host &returning = hosts_.at(host);
    returning.is_alone = false;
    returning.kernel.take_calls();
    for (const shared::bucket_key &key : returning.kernel.leased_keys()) returning.book.adopt(key, now_us_);
    wake_when_due(returning);
}

std::size_t ModelFleet::open_leases() const {
    std::size_t count = 0;
    for (const Host &host : hosts_) count += host.kernel.leased_keys().size();
    return count;
}

std::uint32_t ModelFleet::remaining(const ModelRequest &request) {
    std::uint32_t left = request.figures.capacity;
    Bank &bank = hosts_.front().bank;
    bank.supply_time(redis_time_us());
    bank.for_each_balance(redis_, request.key, [&](const SharedBalance &found) {
        left = shared::remaining(&found.balance, &found.figures);
    });
    return left;
}

} // namespace penstock
