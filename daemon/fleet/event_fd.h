// An eventfd, with which one thread wakes another that is waiting in poll().
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <chrono>
#include <initializer_list>
#include <vector>

#include "daemon/support/system.h"

namespace penstock {

class EventFd {
public:
    void signal() const { eventfd_write(event_.get(), 1); }

    // Until signal() has been called, one of `others` can be read, or the time has passed.
    void wait(std::chrono::microseconds time, std::initializer_list<int> others = {}) const {
        std::vector<pollfd> polled{{.fd = event_.get(), .events = POLLIN}};
        for (const int other : others) polled.push_back({.fd = other, .events = POLLIN});
        poll(polled.data(), polled.size(), std::chrono::ceil<std::chrono::milliseconds>(time).count());
        eventfd_t signals = 0;
        if (polled.front().revents) eventfd_read(event_.get(), &signals);
    }

private:
    Descriptor event_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")};
};

} // namespace penstock
