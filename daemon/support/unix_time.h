// Converts the limits' clock to Unix time, and Unix time to text.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>

#include "penstock/bucket.h"

namespace penstock {

inline std::int64_t unix_us(const shared::instant &instant) {
    return static_cast<std::int64_t>(instant.now_us) + instant.wall_offset_us;
}

// "2027-01-02T03:04:05Z"
inline std::string utc_text(std::int64_t unix_time_us) {
    const std::time_t seconds = unix_time_us / static_cast<std::int64_t>(SECOND_US);
    std::tm fields{};
    char text[32];
    return {text, std::strftime(text, sizeof(text), "%FT%TZ", ::gmtime_r(&seconds, &fields))};
}

} // namespace penstock
