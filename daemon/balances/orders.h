// Has the kernel evict or refill buckets, a batch at a time.
#pragma once

#include <algorithm>

#include "daemon/datapath/control_program.h"

namespace penstock {

inline void order_buckets(ControlProgram &control, shared::operation operation,
                          std::span<const shared::bucket_order> orders) {
    while (!orders.empty()) {
        const auto batch = orders.first(std::min<std::size_t>(orders.size(), shared::BUCKET_BATCH_MAX));
        const auto fill = [&](shared::command &command) {
            command.count = batch.size();
            std::ranges::copy(batch, command.buckets);
        };
        control.run(operation, fill, [](const shared::command &) {});
        orders = orders.subspan(batch.size());
    }
}

} // namespace penstock
