#include "daemon/relay/handover.h"

#include <asio/packaged_task.hpp>
#include <asio/post.hpp>

#include <future>
#include <mutex>
#include <thread>

#include "daemon/relay/loop.h"
#include "daemon/relay/relay.h"
#include "daemon/support/log.h"

namespace penstock {

struct Handover::Thread {
    Thread(const Programs &programs, const shared::settings &settings, const LimitClock &clock, ControlProgram &control,
           RelayHeartbeat &heartbeat, Decider &decider)
        : relay(programs, settings, clock, control, heartbeat, decider, loop), thread([this] { run(); }) {}

    ~Thread() {
        loop->stop();
        thread.join();
    }

    void run() {
        pthread_setname_np(pthread_self(), "relay");
        while (!loop->stopped()) {
            log_failure_of([this] {
                loop->run_one();
                const std::lock_guard lock(params_mutex);
                stats = relay.stats();
            });
        }
    }

    template <typename Job>
    auto call(Job job) {
        return asio::post(*loop, std::packaged_task<decltype(job())()>(job)).get();
    }

    std::shared_ptr<asio::io_context> loop = std::make_shared<asio::io_context>(1);
    Relay relay;
    std::mutex params_mutex;
    Stats stats;
    std::thread thread;
};

Handover::Handover(const Programs &programs, const shared::settings &settings, const LimitClock &clock,
                   ControlProgram &control, RelayHeartbeat &heartbeat, Decider &decider)
    : thread_(std::make_unique<Thread>(programs, settings, clock, control, heartbeat, decider)) {}

Handover::~Handover() { drain({}); }

void Handover::drain(std::chrono::milliseconds timeout) {
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (true) {
        const Stats left = thread_->call([this] {
            thread_->relay.drain();
            return thread_->relay.stats();
        });
        if (left.relayed + left.held == 0) return;
        if (std::chrono::steady_clock::now() >= deadline) {
            if (left.relayed > 0)
                log_warning("resetting " + std::to_string(left.relayed) + " connections in mid-relay");
            return thread_->call([this] { thread_->relay.reset_all(); });
        }
        std::this_thread::sleep_for(20ms);
    }
}

Handover::Stats Handover::stats() const {
    const std::lock_guard lock(thread_->params_mutex);
    return thread_->stats;
}

} // namespace penstock
