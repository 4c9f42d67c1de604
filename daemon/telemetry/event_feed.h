// Takes events from the kernel's ring, for the history and for those who follow them live.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/map.h"
#include "daemon/datapath/maps.h"
#include "daemon/telemetry/history.h"

struct ring_buffer;

namespace penstock {

// Thread-safe. Nobody waits for a follower: one who falls behind is told how many events it missed.
class EventFeed {
public:
    // How far one follower has read.
    struct Cursor {
        std::uint64_t taken = 0, skipped = 0;
    };

    struct Batch {
        std::vector<Event> events;
        std::uint64_t skipped = 0;
    };

    EventFeed(const Maps &maps, const LimitClock &clock, Database &database);
    ~EventFeed();

    // Empties the kernel's ring; call it several times a second. `wholly` also takes the totals of the present second.
    void drain(bool wholly);
    // Drains, and writes the history to disk.
    void save();

    // A cursor for what happens from now on. A default one starts at the oldest event still in memory.
    Cursor latest();
    Batch read(Cursor &cursor);

    // Like History::read, up to this instant.
    std::uint64_t read_history(std::chrono::microseconds length, const std::function<void(const Event &)> &visit);

private:
    struct FreeRing {
        void operator()(ring_buffer *ring) const;
    };

    static int on_event(void *feed, void *bytes, std::size_t size);
    void add(const shared::event &raw);
    void add_totals(bool of_present_second);

    const Maps &maps_;
    const LimitClock &clock_;
    History history_;

    std::mutex mutex_;
    std::unique_ptr<ring_buffer, FreeRing> ring_;
    Map<shared::event_total_key, shared::event> totals_;
    std::map<std::tuple<std::uint64_t, std::uint32_t, std::uint32_t>, std::uint64_t> totals_taken_; // counts, by key
    std::uint32_t totals_tick_ = 0;
    std::deque<Event> recent_;
    Cursor end_;
    std::size_t drained_ = 0; // in this call of drain()
};

} // namespace penstock
