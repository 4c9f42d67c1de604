// Waiting for a condition, in place of sleeping.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace penstock::lab {

using namespace std::chrono_literals;
using Duration = std::chrono::microseconds;

// How long the lab waits for anything that must happen: 30 s, or PENSTOCK_TEST_PATIENCE seconds.
Duration patience();

// For EXPECT_TRUE(eventually([&] { return ...; })).
[[nodiscard]] bool eventually(const std::function<bool()> &condition, Duration limit = patience());

// Likewise, but throws "gave up waiting for <what>".
void wait_for(const std::string &what, const std::function<bool()> &condition);

// Runs job(0) to job(count - 1) in a thread each, and rethrows the first exception.
void in_parallel(int count, const std::function<void(int)> &job);

} // namespace penstock::lab
