// A thread that runs tasks one at a time.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace penstock {

// Thread-safe. A task that throws is logged, and the rest go on.
class Worker {
public:
    using Task = std::function<void()>;

    Worker();
    ~Worker();

    void post(Task task);
    void post_after(std::chrono::milliseconds delay, Task task);
    void repeat(std::chrono::milliseconds interval, Task task);

    // Waits for the task, and throws what it throws. Not for the worker's own thread.
    void run(const Task &task);

    // Waits for the task in hand. No other is ever run.
    void stop();

private:
    struct Loop;
    std::unique_ptr<Loop> loop_;
};

} // namespace penstock
