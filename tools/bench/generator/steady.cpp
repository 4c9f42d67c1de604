// Latency at a fixed rate.
#include <sys/epoll.h>

#include <algorithm>
#include <deque>
#include <iostream>
#include <random>
#include <vector>

#include "tools/bench/generator/caller.h"

namespace penstock::bench {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

// Never sleeps, so that the client's own waking is not part of what it measures.
class Pool {
public:
    Pool(const Target &target, int size) : poller_(checked(::epoll_create1(0), "cannot make a poller")), due_(size) {
        for (int index = 0; index < size; ++index) {
            epoll_event event{.events = EPOLLIN, .data = {.fd = index}};
            checked(::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, callers_.emplace_back(target).socket(), &event),
                    "cannot poll");
            idle_.push_back(index);
        }
    }

    bool has_idle() const { return !idle_.empty(); }
    bool is_at_rest() const { return idle_.size() == callers_.size(); }

    void send(Clock::time_point due) {
        due_[idle_.front()] = due;
        callers_[idle_.front()].send();
        idle_.pop_front();
    }

    void collect() {
        epoll_event event{};
        if (::epoll_wait(poller_.get(), &event, 1, 0) != 1) return;
        const int index = event.data.fd;
        const auto status = callers_[index].receive();
        if (!status) return;
        latencies.emplace_back(Clock::now() - due_[index]);
        unsuccessful += *status != 200;
        idle_.push_back(index);
    }

    std::vector<Microseconds> latencies;
    int unsuccessful = 0;

private:
    Descriptor poller_;
    std::vector<Caller> callers_;
    std::vector<Clock::time_point> due_;
    std::deque<int> idle_;
};

} // namespace

void run_steady(const Target &target, int connections, double rate, std::chrono::seconds duration) {
    constexpr std::chrono::milliseconds time_to_accept{50};
    constexpr std::chrono::seconds patience{30};
    Pool pool(target, connections);
    pool.latencies.reserve(static_cast<std::size_t>(2 * rate) * duration.count());
    std::mt19937 random; // the default seed gives every side the same arrivals
    std::exponential_distribution<double> gap_us(rate / 1e6);

    Clock::time_point due = Clock::now() + time_to_accept;
    const Clock::time_point end = due + duration;
    while (due < end || !pool.is_at_rest()) {
        const Clock::time_point now = Clock::now();
        if (now > end + patience) throw std::runtime_error("the server has stopped answering");
        if (due <= now && due < end && pool.has_idle()) {
            pool.send(due);
            due += std::chrono::round<Clock::duration>(Microseconds(gap_us(random)));
        }
        pool.collect();
    }

    std::ranges::sort(pool.latencies);
    const std::size_t count = pool.latencies.size();
    std::cout << R"({"requests":)" << count << R"(,"unsuccessful":)" << pool.unsuccessful << R"(,"microseconds":)"
              << Microseconds(duration).count() << R"(,"median_us":)" << pool.latencies[count / 2].count()
              << R"(,"p99_us":)" << pool.latencies[count * 99 / 100].count() << "}\n";
}

} // namespace penstock::bench
