// Tracks what one allowed request may have to give back: a refund for some statuses, and its concurrency slots.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "penstock/verdict.h"

namespace penstock {

// The methods return what to tell the kernel, if anything. Either may be called any number of times.
struct Receipt {
    uint64_t id = 0; // 0 if there is nothing to give back
    bool holds_slots = false;
    bool has_status = false;

    // Slots are held until the response ends, so only a receipt without any is finished here.
    std::optional<shared::settlement> settle_status(uint32_t status) {
        if (!id || std::exchange(has_status, true)) return std::nullopt;
        return shared::settlement{holds_slots ? id : std::exchange(id, 0), status, !holds_slots};
    }

    // Call when the response has ended, or will never come.
    std::optional<shared::settlement> settle_end() {
        if (!id) return std::nullopt;
        return shared::settlement{.receipt = std::exchange(id, 0), .has_ended = true};
    }
};

} // namespace penstock
