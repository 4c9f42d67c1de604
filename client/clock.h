// The client's time and its way of waiting, which a test or an event loop can replace.
#pragma once

#include <chrono>
#include <thread>

namespace penstock::client {

using Instant = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

class Clock {
public:
    virtual ~Clock() = default;
    virtual Instant now() const = 0;
    virtual void sleep(Duration duration) = 0;
};

class SystemClock : public Clock {
public:
    Instant now() const override { return std::chrono::steady_clock::now(); }
    void sleep(Duration duration) override { std::this_thread::sleep_for(duration); }
};

} // namespace penstock::client
