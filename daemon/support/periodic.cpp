// A thread that does one chore at intervals.
#include "daemon/support/periodic.h"

#include "daemon/support/log.h"

namespace penstock {

Periodic::Periodic(std::string name, std::chrono::milliseconds interval, std::function<void()> chore)
    : name_(std::move(name)), interval_(interval), chore_(std::move(chore)),
      thread_([this](const std::stop_token &stop) { repeat(stop); }) {}

void Periodic::repeat(const std::stop_token &stop) {
    std::string last_failure;
    std::unique_lock lock(mutex_);
    auto due = std::chrono::steady_clock::now() + interval_;
    while (!stopped_.wait_until(lock, stop, due, [&] { return stop.stop_requested(); })) {
        due = std::chrono::steady_clock::now() + interval_;
        try {
            chore_();
            last_failure.clear();
        } catch (const std::exception &failure) {
            if (last_failure != failure.what()) log_error(name_ + ": " + failure.what());
            last_failure = failure.what();
        }
    }
}

} // namespace penstock
