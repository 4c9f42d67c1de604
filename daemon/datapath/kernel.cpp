// Prepares the shared settings for a new daemon.
#include "daemon/datapath/kernel.h"

#include <sys/random.h>

namespace penstock {
namespace {

template <typename Secret>
void draw(Secret &secret) {
    const std::span bytes(reinterpret_cast<char *>(&secret), sizeof(secret));
    for (size_t at = 0; at < bytes.size();) {
        at += checked(::getrandom(&bytes[at], bytes.size() - at, 0), "cannot draw a secret");
    }
}

void initialise(shared::settings &settings) {
    settings.layout_version = shared::LAYOUT_VERSION;
    draw(settings.token_secret);
    draw(settings.checksum_secret);
    while (!settings.cb_magic) draw(settings.cb_magic);
}

} // namespace

// Every reason to refuse the pinned state has been checked by the members, before anything in it changes here.
Kernel::Kernel(const KernelOptions &options) : programs(options) {
    if (programs.is_fresh()) initialise(settings);
    heartbeat.stop();
    std::atomic_ref(settings.daemon_id)++;
    clock.update();
}

} // namespace penstock
