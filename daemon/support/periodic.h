// A thread that does one chore at intervals.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace penstock {

// The first run is one interval after construction. A failure is logged after `name`, unless the last run failed in
// the same way, and the chore is tried again. The destructor waits for a run in progress, so declare a Periodic after
// the members that its chore uses.
class Periodic {
public:
    Periodic(std::string name, std::chrono::milliseconds interval, std::function<void()> chore);

private:
    void repeat(const std::stop_token &stop);

    std::string name_;
    std::chrono::milliseconds interval_;
    std::function<void()> chore_;
    std::mutex mutex_;
    std::condition_variable_any stopped_;
    std::jthread thread_;
};

} // namespace penstock
