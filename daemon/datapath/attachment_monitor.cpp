// The `attachment` thread, which repairs the attachment when an interface or its programs change.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <linux/rtnetlink.h>

#include "daemon/datapath/attachment.h"
#include "daemon/support/log.h"

namespace penstock {

Attachment::Attachment(const Programs &programs, const Maps &maps, shared::settings &settings, ControlProgram &control)
    : programs_(programs), maps_(maps), settings_(settings), control_(control),
      notifications_(NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_TC),
      stop_(checked(::eventfd(0, EFD_CLOEXEC), "cannot make an eventfd")), thread_([this] { monitor(); }) {}

Attachment::~Attachment() { ::eventfd_write(stop_.get(), 1); }

void Attachment::monitor() {
    // TCX sends no notifications, so the order of the programs has to be polled.
    constexpr int poll_interval_ms = 200;
    constexpr std::chrono::seconds full_check_interval(2);

    pthread_setname_np(pthread_self(), "attachment");
    std::string last_failure;
    for (auto next_full_check = std::chrono::steady_clock::now();;) {
        std::array polled{pollfd{.fd = stop_.get(), .events = POLLIN},
                          pollfd{.fd = notifications_.descriptor(), .events = POLLIN}};
        ::poll(polled.data(), polled.size(), poll_interval_ms);
        if (polled[0].revents) return;
        const bool notified = polled[1].revents != 0;
        // repair() reads the whole state again, so the notifications are discarded unread and a lost one does no harm.
        while (notified && ::recv(notifications_.descriptor(), nullptr, 0, MSG_DONTWAIT | MSG_TRUNC) > 0) continue;
        try {
            const std::lock_guard lock(mutex_);
            const auto now = std::chrono::steady_clock::now();
            if (!notified && now < next_full_check && !needs_repair()) continue;
            next_full_check = now + full_check_interval;
            repair();
            release_drained();
            last_failure.clear();
        } catch (const std::exception &failure) {
            if (std::exchange(last_failure, failure.what()) != failure.what()) log_error(last_failure);
        }
    }
}

} // namespace penstock
