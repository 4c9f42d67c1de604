// The clocks that the daemon shares with the programs.
#include "daemon/datapath/clock.h"

#include <atomic>
#include <cstdlib>
#include <ctime>

namespace penstock {
namespace {

// Two clocks cannot be read at one instant, so their difference jitters by less than this.
constexpr int64_t wall_jitter_us = 1000;

uint64_t read_clock_us(clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return time.tv_sec * SECOND_US + time.tv_nsec / 1000;
}

} // namespace

uint64_t boot_clock_us() { return read_clock_us(CLOCK_BOOTTIME); }

shared::instant LimitClock::now() const {
    const uint64_t supplied_us = std::atomic_ref(settings_.supplied_now_us);
    return {supplied_us ? supplied_us : boot_clock_us(), std::atomic_ref(settings_.wall_offset_us)};
}

uint32_t LimitClock::tick() const { return std::atomic_ref(settings_.tick); }

void LimitClock::update() {
    const uint64_t boot_us = boot_clock_us();
    const int64_t wall_offset_us = read_clock_us(CLOCK_REALTIME) - boot_us;
    std::atomic_ref(settings_.tick) = boot_us / SECOND_US;
    if (!std::atomic_ref(settings_.supplied_now_us) &&
        std::abs(wall_offset_us - now().wall_offset_us) > wall_jitter_us) {
        std::atomic_ref(settings_.wall_offset_us) = wall_offset_us;
    }
}

} // namespace penstock
