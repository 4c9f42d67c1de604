// The kernel's leases and estimates, and its calls for more.
#pragma once

#include <functional>
#include <memory>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/maps.h"
#include "penstock/lease.h"

struct ring_buffer;

namespace penstock {

// For one thread, and one instance at a time.
class KernelLeases {
public:
    using Listener = std::function<void(const shared::lease_call &)>;

    explicit KernelLeases(const Maps &maps, const LimitClock &clock, ControlProgram &control);

    void run_order(shared::lease_order &order);

    // Readable while there are calls.
    int descriptor() const;
    void take_calls(const Listener &listener);

    void for_each_lease(const std::function<void(const shared::bucket_key &, const shared::lease &)> &visit) const;
    // Of the buckets and quotas that are not full, with how many tokens each has left.
    void for_each_estimate(const std::function<void(const shared::bucket_key &, std::uint32_t left)> &visit) const;

private:
    const Maps &maps_;
    const LimitClock &clock_;
    ControlProgram &control_;
    const Listener *listener_ = nullptr;
    std::unique_ptr<ring_buffer, void (*)(ring_buffer *)> calls_;
};

} // namespace penstock
