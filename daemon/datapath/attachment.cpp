// Keeps the coverage up to date from a thread that wakes when an interface changes.
#include "daemon/datapath/attachment.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <linux/rtnetlink.h>

#include <array>
#include <mutex>
#include <thread>

#include "daemon/datapath/coverage.h"
#include "daemon/net/netlink.h"
#include "daemon/support/log.h"

namespace penstock {

class Attachment::Implementation {
public:
    explicit Implementation(const Programs &programs, const Maps &maps, shared::settings &settings,
                            ControlProgram &control)
        : coverage(programs, maps, settings, control) {}
    ~Implementation() { ::eventfd_write(stop_.get(), 1); }

    std::mutex mutex;
    Coverage coverage;

private:
    // TCX sends no notifications, so the order of the programs has to be polled.
    static constexpr int poll_interval_ms = 200;
    static constexpr std::chrono::seconds review_interval{2};

    enum class Wakeup : uint8_t { stop, notification, timeout };

    Wakeup wait() {
        std::array watched{pollfd{.fd = stop_.get(), .events = POLLIN},
                           pollfd{.fd = notifications_.descriptor(), .events = POLLIN}};
        ::poll(watched.data(), watched.size(), poll_interval_ms);
        if (watched[0].revents) return Wakeup::stop;
        if (!watched[1].revents) return Wakeup::timeout;
        // What they say does not matter, nor whether some were lost: everything is looked at afresh.
        while (::recv(notifications_.descriptor(), nullptr, 0, MSG_DONTWAIT | MSG_TRUNC) > 0) continue;
        return Wakeup::notification;
    }

    void watch() {
        pthread_setname_np(pthread_self(), "attachment");
        std::string last_failure;
        auto next_review = std::chrono::steady_clock::now();
        for (Wakeup wakeup = wait(); wakeup != Wakeup::stop; wakeup = wait()) {
            try {
                const std::lock_guard lock(mutex);
                const auto now = std::chrono::steady_clock::now();
                if (wakeup == Wakeup::timeout && now < next_review && !coverage.needs_repair()) continue;
                next_review = now + review_interval;
                coverage.repair();
                coverage.release_drained();
                last_failure.clear();
            } catch (const std::exception &failure) {
                if (std::exchange(last_failure, failure.what()) != failure.what()) log_error(last_failure);
            }
        }
    }

    Netlink notifications_{NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_TC};
    Descriptor stop_{checked(::eventfd(0, EFD_CLOEXEC), "cannot make an eventfd")};
    std::jthread watcher_{[this] { watch(); }};
};

Attachment::Attachment(const Programs &programs, const Maps &maps, shared::settings &settings, ControlProgram &control)
    : implementation_(std::make_unique<Implementation>(programs, maps, settings, control)) {}

Attachment::~Attachment() = default;

void Attachment::check(const Policy &policy) const {
    const std::lock_guard lock(implementation_->mutex);
    implementation_->coverage.check(policy);
}

void Attachment::configure(const Policy &policy) {
    const std::lock_guard lock(implementation_->mutex);
    implementation_->coverage.configure(policy);
}

std::vector<InterfaceStatus> Attachment::interfaces() const {
    const std::lock_guard lock(implementation_->mutex);
    return implementation_->coverage.interfaces();
}

bool Attachment::is_attached() const {
    bool any_attached = false;
    for (const InterfaceStatus &interface : interfaces()) {
        if (interface.leaving || !interface.index) continue;
        if (!interface.attached) return false;
        any_attached = true;
    }
    return any_attached;
}

std::vector<std::string> Attachment::warnings() const {
    const std::lock_guard lock(implementation_->mutex);
    return implementation_->coverage.warnings();
}

} // namespace penstock
