// A named thread that runs tasks one at a time.
#include "daemon/support/worker.h"

#include <pthread.h>

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "daemon/support/log.h"

namespace penstock {

struct Worker::Loop {
    const char *name;
    asio::io_context context;
    std::mutex start_mutex;
    bool has_started = false;
    std::thread thread;

    void repeat(std::chrono::milliseconds interval, const std::shared_ptr<Task> &task) {
        auto timer = std::make_shared<asio::steady_timer>(context, interval);
        timer->async_wait([this, timer, interval, task](std::error_code) {
            repeat(interval, task);
            (*task)();
        });
    }

    void serve() {
        pthread_setname_np(pthread_self(), name);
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

Worker::Worker(const char *name) : loop_(std::make_unique<Loop>(name)) {}

Worker::~Worker() { stop(); }

void Worker::start() {
    const std::lock_guard lock(loop_->start_mutex);
    if (!loop_->has_started) loop_->thread = std::thread([this] { loop_->serve(); });
    loop_->has_started = true;
}

void Worker::post(Task task) {
    start();
    asio::post(loop_->context, std::move(task));
}

void Worker::post_after(std::chrono::milliseconds delay, Task task) {
    auto timer = std::make_shared<asio::steady_timer>(loop_->context, delay);
    timer->async_wait([timer, task = std::move(task)](std::error_code) { task(); });
}

void Worker::repeat(std::chrono::milliseconds interval, std::string what, Task task) {
    auto attempt = [what = std::move(what), task = std::move(task), last_failure = std::string()]() mutable {
        try {
            task();
            last_failure.clear();
        } catch (const std::exception &failure) {
            if (std::exchange(last_failure, failure.what()) != failure.what()) log_error(what + ": " + last_failure);
        }
    };
    loop_->repeat(interval, std::make_shared<Task>(std::move(attempt)));
}

void Worker::run(const Task &task) {
    if (const std::lock_guard lock(loop_->start_mutex); !loop_->has_started) return task();
    auto packaged = std::make_shared<std::packaged_task<void()>>(task);
    std::future<void> outcome = packaged->get_future();
    post([packaged] { (*packaged)(); });
    outcome.get();
}

void Worker::stop() {
    loop_->context.stop();
    std::unique_lock lock(loop_->start_mutex);
    loop_->has_started = true;
    lock.unlock();
    if (loop_->thread.joinable()) loop_->thread.join();
}

} // namespace penstock
