// A thread that runs tasks one at a time.
#include "daemon/identity/worker.h"

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <future>
#include <thread>

#include "daemon/support/log.h"

namespace penstock {

struct Worker::Loop {
    asio::io_context context;
    std::thread thread{[this] { serve(); }};

    void serve() {
        const auto keep_running = asio::make_work_guard(context);
        while (!context.stopped()) {
            try {
                context.run();
            } catch (const std::exception &error) {
                log_error(error.what());
            }
        }
    }
};

Worker::Worker() : loop_(std::make_unique<Loop>()) {}

Worker::~Worker() { stop(); }

void Worker::post(Task task) { asio::post(loop_->context, std::move(task)); }

void Worker::post_after(std::chrono::milliseconds delay, Task task) {
    auto timer = std::make_shared<asio::steady_timer>(loop_->context, delay);
    timer->async_wait([timer, task = std::move(task)](std::error_code) { task(); });
}

void Worker::repeat(std::chrono::milliseconds interval, Task task) {
    post_after(interval, [this, interval, task = std::move(task)] {
        repeat(interval, task);
        task();
    });
}

void Worker::run(const Task &task) {
    auto packaged = std::make_shared<std::packaged_task<void()>>(task);
    std::future<void> outcome = packaged->get_future();
    post([packaged] { (*packaged)(); });
    outcome.get();
}

void Worker::stop() {
    loop_->context.stop();
    if (loop_->thread.joinable()) loop_->thread.join();
}

} // namespace penstock
