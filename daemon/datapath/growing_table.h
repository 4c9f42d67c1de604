// A hash map that starts small and is replaced by a larger copy when it is full. Only the daemon may write to it.
#pragma once

#include <cstdint>
#include <mutex>

#include "daemon/support/system.h"

namespace penstock {

// Thread-safe if every writer holds lock().
class GrowingTable {
public:
    // `holder` is a GROWING_TABLE of bpf/base/maps.h, through which the programs find the current copy.
    GrowingTable(int holder, uint32_t key_size, uint32_t value_size, uint32_t entries_max);

    // Always refers to the current copy.
    int descriptor() const { return table_.get(); }

    // Every change must be made under this lock, or it could go to a copy that is being replaced.
    std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
    // Call under the lock. False if the table has reached its greatest size.
    bool grow();

private:
    Descriptor create(uint32_t entries) const;

    int holder_;
    uint32_t key_size_, value_size_, entries_max_;
    Descriptor table_;
    std::mutex mutex_;
};

} // namespace penstock
