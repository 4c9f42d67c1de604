// A client's clock on which sleeping takes no time.
#pragma once

#include <functional>
#include <vector>

#include "client/clock.h"

namespace penstock::lab {

class FakeClock : public client::Clock {
public:
    client::Instant now() const override { return now_; }

    void sleep(client::Duration duration) override {
        now_ += duration;
        sleeps.push_back(seconds_in(duration));
        if (on_sleep) on_sleep(duration);
    }

    double elapsed() const { return seconds_in(now_ - start_); }

    std::vector<double> sleeps; // in seconds
    std::function<void(client::Duration)> on_sleep;

private:
    static double seconds_in(client::Duration duration) { return std::chrono::duration<double>(duration).count(); }

    client::Instant start_{std::chrono::hours(1)};
    client::Instant now_ = start_;
};

} // namespace penstock::lab
