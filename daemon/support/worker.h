// A named thread that runs tasks one at a time.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

namespace penstock {

// Thread-safe. A task that throws is logged, and the rest go on. The destructor waits for the running task, so declare
// a Worker after the members that its tasks use.
class Worker {
public:
    using Task = std::function<void()>;

    // Linux allows a name of 15 characters. There is no thread until start() or the first post().
    explicit Worker(const char *name);
    ~Worker();

    void start();

    void post(Task task);
    void post_after(std::chrono::milliseconds delay, Task task);
    // The first run is one interval from now. A failure is logged after `what`, unless the previous run failed the same
    // way.
    void repeat(std::chrono::milliseconds interval, std::string what, Task task);

    // Waits for the task, and throws what it throws. Not for the worker's own thread. While there is no thread yet, the
    // caller runs the task, which then must not call start() or post().
    void run(const Task &task);

    // Waits for the running task. No further task runs.
    void stop();

private:
    struct Loop;
    std::unique_ptr<Loop> loop_;
};

} // namespace penstock
