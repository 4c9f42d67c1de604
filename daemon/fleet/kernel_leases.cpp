// The kernel's leases and estimates, and its calls for more.
#include "daemon/fleet/kernel_leases.h"

#include <bpf/libbpf.h>

#include <unordered_map>

#include "daemon/datapath/kernel.h"
#include "daemon/support/system.h"

namespace penstock {

KernelLeases::KernelLeases(Kernel &kernel) : kernel_(kernel), calls_(nullptr, ring_buffer__free) {
    const auto pass_on = [](void *self, void *call, std::size_t) {
        (*static_cast<KernelLeases *>(self)->listener_)(*static_cast<const shared::lease_call *>(call));
        return 0;
    };
    calls_.reset(ring_buffer__new(kernel.map_descriptor("lease_calls"), pass_on, this, nullptr));
    checked(calls_ ? 0 : -1, "cannot listen to the kernel's calls for leases");
}

void KernelLeases::run_order(shared::lease_order &order) {
    kernel_.run(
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
    const Map<shared::bucket_key, shared::lease_entry> leases(kernel_.map_descriptor("leases"));
    leases.for_each([&](const shared::bucket_key &key, const shared::lease_entry &entry) { visit(key, entry.lease); });
}

void KernelLeases::for_each_estimate(
    const std::function<void(const shared::bucket_key &, std::uint32_t)> &visit) const {
    std::unordered_map<std::uint32_t, shared::params> params;
    kernel_.maps().params.for_each([&](std::uint32_t id, const shared::params &some) {
        if (shared::is_shared(&some)) params[id] = some;
    });
    const std::uint64_t now_us = kernel_.now().now_us;
    kernel_.maps().buckets.for_each([&](const shared::bucket_key &key, shared::bucket bucket) {
        const auto its = params.find(bucket.params);
        if (its == params.end()) return;
        shared::advance(&bucket.balance, &its->second, now_us);
        if (bucket.balance.spent) visit(key, shared::remaining(&bucket.balance, &its->second));
    });
}

} // namespace penstock
