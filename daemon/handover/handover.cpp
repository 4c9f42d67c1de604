#include "daemon/handover/handover.h"

#include <asio/packaged_task.hpp>
#include <asio/post.hpp>

#include <future>
#include <mutex>
#include <thread>

#include "daemon/handover/loop.h"
#include "daemon/handover/relay.h"
#include "daemon/support/log.h"

namespace penstock {

struct Handover::Thread {
    Thread(Kernel &kernel, Gate &gate) : relay(kernel, gate, loop), thread([this] { run(); }) {}

    ~Thread() {
        loop->stop();
        thread.join();
    }

    void run() {
        pthread_setname_np(pthread_self(), "relay");
        while (!loop->stopped()) {
            log_failure_of([this] {
                loop->run_one();
                const std::lock_guard lock(figures_mutex);
                figures = relay.figures();
            });
        }
    }

    template <typename Job>
    auto call(Job job) {
        return asio::post(*loop, std::packaged_task<decltype(job())()>(job)).get();
    }

    std::shared_ptr<asio::io_context> loop = std::make_shared<asio::io_context>(1);
    Relay relay;
    std::mutex figures_mutex;
    Figures figures;
    std::thread thread;
};

Handover::Handover(Kernel &kernel, Gate &gate) : thread_(std::make_unique<Thread>(kernel, gate)) {}

Handover::~Handover() { drain({}); }

void Handover::drain(std::chrono::milliseconds patience) {
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (true) {
        const Figures left = thread_->call([this] {
            thread_->relay.drain();
            return thread_->relay.figures();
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

Handover::Figures Handover::figures() const {
    const std::lock_guard lock(thread_->figures_mutex);
    return thread_->figures;
}

} // namespace penstock
