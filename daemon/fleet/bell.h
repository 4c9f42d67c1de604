// Wakes a thread that is waiting for descriptors.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <chrono>
#include <initializer_list>
#include <vector>

#include "daemon/support/system.h"

namespace penstock {

class Bell {
public:
    void ring() const { eventfd_write(event_.get(), 1); }

    // Until the bell has rung, one of `others` can be read, or the time has passed.
    void wait(std::chrono::microseconds time, std::initializer_list<int> others = {}) const {
        std::vector<pollfd> watches{{.fd = event_.get(), .events = POLLIN}};
        for (const int other : others) watches.push_back({.fd = other, .events = POLLIN});
        poll(watches.data(), watches.size(), std::chrono::ceil<std::chrono::milliseconds>(time).count());
        eventfd_t rings = 0;
        if (watches.front().revents) eventfd_read(event_.get(), &rings);
    }

private:
    Descriptor event_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")};
};

} // namespace penstock
