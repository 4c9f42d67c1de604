// Whether this host can ask Redis just now, and the requests that are waiting for it to.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace penstock {

namespace shared {
struct settings;
}

// Thread-safe. Starts out alone, and leaves the kernel so.
class Standing {
public:
    Standing(shared::settings &settings, unsigned hosts);
    ~Standing();

    void set_hosts(unsigned hosts);
    void go_up();
    // Has the kernel limit on this host's share, and lets every waiting request go on.
    void go_alone(const std::string &problem);

    bool is_up() const;
    std::string problem() const;
    // Returns after the first go_up() or go_alone(), or after `time`.
    void await_first_news(std::chrono::milliseconds time);

    // Takes `done`, unless the host is alone.
    bool enlist(std::function<void()> &done);
    std::size_t waiting() const;
    std::optional<std::uint64_t> longest_waiting_since_us() const; // on the boot clock
    // Lets the first `count` go on.
    void release(std::size_t count);

private:
    struct Waiter {
        std::function<void()> done;
        std::uint64_t since_us;
    };

    shared::settings &settings_;
    mutable std::mutex mutex_;
    std::condition_variable news_;
    bool is_up_ = false, has_news_ = false;
    std::string problem_ = "not yet connected";
    std::vector<Waiter> waiters_;
};

} // namespace penstock
