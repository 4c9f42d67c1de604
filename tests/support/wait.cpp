// Waiting for a condition, in place of sleeping.
#include "tests/support/wait.h"

#include <cstdlib>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

namespace penstock::lab {

Duration patience() {
    const char *seconds = std::getenv("PENSTOCK_TEST_PATIENCE");
    return seconds ? std::chrono::seconds(std::stoi(seconds)) : 30s;
}

bool eventually(const std::function<bool()> &condition, Duration limit) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    for (Duration pause = 200us; !condition(); pause = std::min<Duration>(pause * 2, 50ms)) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::sleep_for(pause);
    }
    return true;
}

void wait_for(const std::string &what, const std::function<bool()> &condition) {
    if (!eventually(condition)) throw std::runtime_error("gave up waiting for " + what);
}

void in_parallel(int count, const std::function<void(int)> &job) {
    std::vector<std::future<void>> jobs;
    jobs.reserve(count);
    for (int index = 0; index < count; index++) jobs.push_back(std::async(std::launch::async, job, index));
    for (auto &started : jobs) started.get();
}

} // namespace penstock::lab
