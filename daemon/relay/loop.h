// Helpers for the handlers of the relay's event loop.
#pragma once

#include <chrono>

#include "daemon/support/log.h"

namespace penstock {

// Logs what `step` throws, so that a failure on one connection does not keep the loop from serving the others.
template <typename Step>
void log_failure_of(const Step &step) {
    try {
        step();
    } catch (const std::exception &error) {
        log_error(std::string("in the relay: ") + error.what());
    }
}

// Long waits end on a whole second, so that thousands of them wake the thread only once.
inline std::chrono::steady_clock::time_point deadline_after(std::chrono::microseconds wait) {
    const auto exact = std::chrono::steady_clock::now() + wait;
    return wait < std::chrono::seconds(1) ? exact : std::chrono::ceil<std::chrono::seconds>(exact);
}

} // namespace penstock
