// The words for results and reasons, which `status`, events and metrics share.
#pragma once

#include <array>

#include "penstock/state.h"

namespace penstock {

inline const char *result_name(shared::result result) {
    constexpr std::array<const char *, shared::RESULTS> names{"allowed", "refused", "flagged", "dropped"};
    return names.at(result);
}

inline const char *unmetered_name(shared::unmetered reason) {
    constexpr std::array<const char *, shared::UNMETERED_REASONS> names{
        "", "opened_before", "tls", "http2", "daemon_down", "stopped", "observed"};
    return names.at(reason);
}

} // namespace penstock
