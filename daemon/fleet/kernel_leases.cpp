// The kernel's leases and estimates, and its calls for more.
#include "daemon/fleet/kernel_leases.h"

#include <bpf/libbpf.h>

#include <unordered_map>

#include "daemon/support/system.h"

namespace penstock {

KernelLeases::KernelLeases(const Maps &maps, const LimitClock &clock, ControlProgram &control)
    : maps_(maps), clock_(clock), control_(control), calls_(nullptr, ring_buffer__free) {
    const auto pass_on = [](void *self, void *call, std::size_t) {
        (*static_cast<KernelLeases *>(self)->listener_)(*static_cast<const shared::lease_call *>(call));
        return 0;
    };
    calls_.reset(ring_buffer__new(maps.descriptor("lease_calls"), pass_on, this, nullptr));
    checked(calls_ ? 0 : -1, "cannot listen to the kernel's calls for leases");
}

void KernelLeases::run_order(shared::lease_order &order) {
    control_.run(
        shared::OPERATION_LEASE, [&](shared::command &command) { command.lease = order; },
        [&](const shared::command &command) { order = command.lease; });
}

int KernelLeases::descriptor() const { return ring_buffer__epoll_fd(calls_.get()); }

void KernelLeases::take_calls(const Listener &listener) {
    listener_ = &listener;
    ring_buffer__consume(calls_.get());
}

void KernelLeases::for_each_lease(
    const std::function<void(const shared::bucket_key &, const shared::lease &)> &visit) const {
    const Map<shared::bucket_key, shared::lease_entry> leases(maps_.descriptor("leases"));
    leases.for_each([&](const shared::bucket_key &key, const shared::lease_entry &entry) { visit(key, entry.lease); });
}

void KernelLeases::for_each_estimate(
    const std::function<void(const shared::bucket_key &, std::uint32_t)> &visit) const {
    std::unordered_map<std::uint32_t, shared::params> params;
    maps_.params.for_each([&](std::uint32_t id, const shared::params &some) {
        if (shared::is_shared(&some)) params[id] = some;
    });
    const std::uint64_t now_us = clock_.now().now_us;
    maps_.buckets.for_each([&](const shared::bucket_key &key, shared::bucket bucket) {
        const auto its = params.find(bucket.params);
        if (its == params.end()) return;
        shared::advance(&bucket.balance, &its->second, now_us);
        if (bucket.balance.spent) visit(key, shared::remaining(&bucket.balance, &its->second));
    });
}

} // namespace penstock
