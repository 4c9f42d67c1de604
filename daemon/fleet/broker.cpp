// The thread that keeps the kernel supplied with leases.
#include "daemon/fleet/broker.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <random>

#include "daemon/fleet/host_lookup.h"
#include "daemon/fleet/lease_book.h"
#include "daemon/fleet/membership.h"
#include "daemon/fleet/replicator.h"
#include "daemon/kernel/kernel.h"

namespace penstock {
namespace {

using std::chrono::microseconds;

constexpr std::uint64_t roll_interval_us = 2 * SECOND_US;
constexpr std::uint64_t retry_interval_us = 100000;
// Lets the other hosts tell an empty Redis what they know before this one believes it.
constexpr std::uint64_t restoration_us = 400000;
constexpr std::size_t backlog_max = 256;

constexpr const char *epoch_has_ended = "it has been emptied, restarted or replaced, and is being filled again";

std::string random_host_name() {
    std::random_device random;
    return fmt::format("{:08x}{:04x}", random(), random() & 0xffff);
}

std::uint32_t highest_cost(const Generation &generation) {
    return std::ranges::max(generation.block->routes, {}, &shared::route::cost).cost;
}

} // namespace

// Lasts as long as its connections and Redis's epoch do.
class Broker::Session {
public:
    Session(Broker &broker, const RedisAddress &address, std::stop_token stop)
        : broker_(broker), stop_(std::move(stop)), bank_(broker.bank_), standing_(broker.standing_), redis_(address),
          notices_(address), book_([&broker](shared::lease_order &order) { broker.leases_.carry_out(order); }) {}

    void join(const RedisAddress &address) {
        bank_.join(redis_, broker_.membership_.epoch());
        place_ = Bank::latest_notice(notices_);
        notices_.send(Bank::await_notices(place_));
        answer_roll();
        broker_.replicator_.connect(address, bank_.epoch());
        broker_.leases_.take_calls([](const shared::lease_call &) {}); // stale; the leases themselves are read below
        if (bank_.epoch() == broker_.membership_.epoch()) {
            reconcile_refusing_estimates();
        } else {
            restore_estimates();
        }
        broker_.leases_.for_each_lease([&](const shared::bucket_key &key, const shared::lease &) {
            book_.adopt(key, boot_clock_us());
            keep_pace();
        });
        work_down_to(0);
        answer_roll();
    }

    void serve() {
        while (!stop_.stop_requested()) {
            if (!standing_.is_up()) last_trip_us_ < broker_.prompt_answer_us_ ? standing_.go_up() : blame_slowness();
            const std::uint64_t due_us = std::min(next_roll_us(), book_.next_due_us().value_or(UINT64_MAX));
            broker_.bell_.wait(microseconds(due_us - std::min(due_us, boot_clock_us())),
                               {broker_.leases_.descriptor(), notices_.descriptor()});
            hear_notices();
            serve_waiting_requests();
            if (boot_clock_us() >= next_roll_us()) {
                answer_roll();
                adopt_debts();
            }
        }
    }

    void leave() {
        broker_.membership_.save();
        book_.recall_all();
        work_down_to(0);
        redis_.call(bank_.leave());
    }

private:
    void blame_slowness() {
        standing_.go_alone(fmt::format("Redis at {} is slow to answer, taking over {} ms", broker_.address_.text(),
                                       broker_.prompt_answer_us_ / 1000));
    }

    // A slow answer still counts when it comes, but no request waits for it.
    RedisReply ask(const RedisCommand &command) {
        const std::uint64_t sent_us = boot_clock_us();
        const std::uint64_t waited_us =
            sent_us - std::min(sent_us, standing_.longest_waiting_since_us().value_or(sent_us));
        redis_.send(command);
        std::optional<RedisReply> reply = redis_.receive_within(microseconds(
            broker_.longest_wait_us_ - std::min(waited_us, broker_.longest_wait_us_ - broker_.prompt_answer_us_)));
        if (!reply) {
            blame_slowness();
            book_.forget_needs();
            reply = redis_.receive();
        }
        last_trip_us_ = boot_clock_us() - sent_us;
        return std::move(*reply);
    }

    std::uint64_t next_roll_us() const {
        return rolled_us_ + (standing_.is_up() ? roll_interval_us : retry_interval_us);
    }

    void answer_roll() {
        const std::uint64_t sent_us = boot_clock_us();
        const Roll roll = bank_.read_roll(ask(bank_.answer_roll()));
        rolled_us_ = boot_clock_us();
        if (roll.epoch != bank_.epoch()) throw RedisError(epoch_has_ended);
        broker_.membership_.update(roll.hosts, roll.time_us, sent_us);
        broker_.replicator_.wake();
        standing_.set_hosts(broker_.membership_.hosts());
    }

    void trade() {
        const std::uint64_t sent_us = boot_clock_us();
        const std::vector<Bid> bids = book_.bids(sent_us);
        if (bids.empty()) return;
        try {
            const RedisReply reply = ask(bank_.trade(bids, broker_.membership_.fleet_time_us()));
            const std::optional<std::vector<Grant>> grants = bank_.read_grants(reply, bids.size());
            if (!grants) throw RedisError(epoch_has_ended);
            book_.settle(bids, *grants, sent_us, boot_clock_us());
        } catch (const RedisError &) {
            book_.abandon(bids);
            throw;
        }
    }

    void work_down_to(std::size_t backlog) {
        while (book_.backlog() > backlog) trade();
    }

    // For each step of a walk through a table, which may have millions of keys.
    void keep_pace() {
        if (stop_.stop_requested()) throw std::runtime_error("stopping");
        work_down_to(backlog_max);
    }

    // A request calls for its lease before it starts to wait, so the calls taken here cover all those counted.
    void serve_waiting_requests() {
        const std::size_t waiting = standing_.waiting();
        const std::uint64_t now_us = boot_clock_us();
        broker_.leases_.take_calls([&](const shared::lease_call &call) { book_.hear(call, now_us); });
        if (!standing_.is_up()) book_.forget_needs();

        std::unique_lock lock(broker_.mutex_);
        for (const shared::bucket_key &key : broker_.refills_) book_.refill(key, now_us);
        const auto refills = std::ssize(broker_.refills_);
        lock.unlock();

        do trade();
        while (book_.is_pressed());
        standing_.release(waiting);

        lock.lock();
        broker_.refills_.erase(broker_.refills_.begin(), broker_.refills_.begin() + refills);
    }

    void hear_notices() {
        const std::optional<RedisReply> reply = notices_.receive_within(microseconds(0));
        if (!reply) {
            const microseconds silence(boot_clock_us() - heard_us_);
            if (silence > 2 * stream_wait) throw RedisError("its notices have stopped");
            return;
        }
        heard_us_ = boot_clock_us();
        for (const Notice &notice : bank_.read_notices(*reply, place_)) {
            if (notice.kind == Notice::Kind::joined) {
                rolled_us_ = 0;
            } else {
                book_.hear(notice, heard_us_);
            }
        }
        notices_.send(Bank::await_notices(place_));
    }

    // The kernel calls only once about a debt, and the call is lost if the ring is full.
    void adopt_debts() {
        broker_.leases_.for_each_lease([&](const shared::bucket_key &key, const shared::lease &lease) {
            if (lease.owed) book_.adopt(key, boot_clock_us());
        });
    }

    // These would never ask again, and the notice of a reset or refund may have been missed.
    void reconcile_refusing_estimates() {
        const std::uint32_t cost = highest_cost(*broker_.kernel_.generation());
        broker_.leases_.for_each_estimate([&](const shared::bucket_key &key, std::uint32_t left) {
            if (left < cost) book_.reconcile(key, boot_clock_us());
            keep_pace();
        });
    }

    void restore_estimates() {
        const std::uint64_t until_us = broker_.membership_.epoch() ? boot_clock_us() + restoration_us : 0;
        broker_.leases_.for_each_estimate([&](const shared::bucket_key &key, std::uint32_t) {
            book_.restore(key, boot_clock_us());
            keep_pace();
        });
        work_down_to(0);
        broker_.membership_.set_epoch(bank_.epoch());
        std::this_thread::sleep_for(microseconds(until_us - std::min(until_us, boot_clock_us())));
    }

    Broker &broker_;
    const std::stop_token stop_;
    Bank &bank_;
    Standing &standing_;
    Redis redis_, notices_;
    LeaseBook book_;
    std::string place_;
    std::uint64_t rolled_us_ = 0, heard_us_ = boot_clock_us(), last_trip_us_ = 0;
};

Broker::Broker(Kernel &kernel, RedisAddress address, microseconds longest_wait, Membership &membership,
               Replicator &replicator)
    : kernel_(kernel), address_(std::move(address)), longest_wait_us_(longest_wait.count()), membership_(membership),
      replicator_(replicator), leases_(kernel), bank_(random_host_name()),
      standing_(kernel.settings(), membership.hosts()),
      thread_([this](const std::stop_token &stop) { keep_connected(stop); }) {}

std::optional<RedisAddress> Broker::connected_address() {
    const std::lock_guard lock(mutex_);
    return standing_.is_up() ? std::optional(connected_address_) : std::nullopt;
}

void Broker::await_leases(std::function<void()> &done) {
    if (standing_.enlist(done)) bell_.ring();
}

void Broker::refill(const shared::bucket_key &key) {
    const std::lock_guard lock(mutex_);
    refills_.push_back(key);
    bell_.ring();
}

void Broker::keep_connected(const std::stop_token &stop) {
    pthread_setname_np(pthread_self(), "fleet-leases");
    const std::stop_callback on_stop(stop, [this] { bell_.ring(); });
    while (!stop.stop_requested()) {
        RedisAddress address = address_;
        for (const std::string &ip_address : look_up_host(stop)) {
            address.host = ip_address;
            if (!stop.stop_requested()) run_session(address, stop);
        }
        if (!stop.stop_requested()) bell_.wait(microseconds(retry_interval_us));
    }
}

// A slow lookup is waited for rather than begun again, since it may be about to try the next DNS server.
std::vector<std::string> Broker::look_up_host(const std::stop_token &stop) {
    try {
        const HostLookup lookup(address_.host);
        while (!stop.stop_requested()) {
            if (auto addresses = lookup.wait(stop, address_.timeout)) return std::move(*addresses);
            if (!stop.stop_requested()) report_failure("DNS has not answered");
        }
    } catch (const std::exception &error) {
        report_failure(error.what());
    }
    return {};
}

void Broker::run_session(const RedisAddress &address, const std::stop_token &stop) {
    try {
        Session session(*this, address, stop);
        session.join(address);
        std::unique_lock lock(mutex_);
        connected_address_ = address;
        lock.unlock();
        session.serve();
        session.leave();
    } catch (const std::exception &error) {
        if (!stop.stop_requested()) report_failure(error.what());
    }
}

void Broker::report_failure(const std::string &cause) {
    standing_.go_alone("cannot use Redis at " + address_.text() + ": " + cause);
}

} // namespace penstock
