// Puts back the policy that an earlier daemon left in the kernel.
#include "daemon/datapath/start_rollback.h"

#include <atomic>

#include "daemon/support/log.h"

namespace penstock {
namespace {

bool is_limited(shared::port_state state) { return state == shared::PORT_LIMITED || state == shared::PORT_PICKING_UP; }

} // namespace

StartRollback::StartRollback(Kernel &kernel)
    : kernel_(kernel), policy_(kernel.read_active_policy()),
      settings_(std::make_unique<shared::settings>(kernel.settings())) {}

StartRollback::~StartRollback() {
    if (!settings_ || !kernel_.generation()) return;
    if (!policy_.block) {
        kernel_.stop_serving();
        return;
    }
    try {
        restore_settings();
        kernel_.reinstate(std::move(policy_));
    } catch (const std::exception &failure) {
        log_error(std::string("cannot put the earlier policy back in force: ") + failure.what());
    }
}

void StartRollback::cancel() {
    policy_ = {};
    settings_.reset();
}

void StartRollback::restore_settings() const {
    shared::settings &now = kernel_.settings();
    std::atomic_ref(now.serving) = settings_->serving;
    std::atomic_ref(now.observing) = settings_->observing;
    std::atomic_ref(now.resets_when_daemon_down) = settings_->resets_when_daemon_down;
    std::atomic_ref(now.fleet_hosts) = settings_->fleet_hosts;
    for (size_t i = 0; i < std::size(now.leaving_interfaces); i++) {
        std::atomic_ref(now.leaving_interfaces[i]) = settings_->leaving_interfaces[i];
    }
    // Connections may have been opened or edited meanwhile, so a port goes back by the state that spares them.
    for (size_t port = 0; port < shared::PORTS; port++) {
        const bool was_limited = is_limited(settings_->ports[port]);
        if (was_limited == is_limited(now.ports[port])) continue;
        std::atomic_ref(now.ports[port]) = was_limited ? shared::PORT_PICKING_UP : shared::PORT_LEAVING;
    }
}

} // namespace penstock
