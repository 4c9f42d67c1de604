// Prepares the shared settings for a new daemon.
#include "daemon/datapath/kernel.h"

#include <sys/random.h>

namespace penstock {
namespace {

template <typename Secret>
void fill_randomly(Secret &secret) {
    const std::span bytes(reinterpret_cast<char *>(&secret), sizeof(secret));
    for (size_t at = 0; at < bytes.size();) {
        at += checked(::getrandom(&bytes[at], bytes.size() - at, 0), "cannot draw a secret");
    }
}

} // namespace

// The members' constructors have already thrown if the pinned state is incompatible, so such state is never changed.
Kernel::Kernel(const KernelOptions &options) : programs(options) {
    if (programs.is_fresh()) {
        settings.layout_version = shared::LAYOUT_VERSION;
        fill_randomly(settings.token_secret);
        fill_randomly(settings.checksum_secret);
        while (!settings.cb_magic) fill_randomly(settings.cb_magic);
    }
    heartbeat.stop();
    std::atomic_ref(settings.daemon_id)++;
    clock.update();
}

} // namespace penstock
