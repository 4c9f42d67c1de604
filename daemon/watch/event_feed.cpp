// Takes events from the kernel's ring.
#include "daemon/watch/event_feed.h"

#include <bpf/libbpf.h>

#include "daemon/control/unix_time.h"
#include "daemon/kernel/kernel.h"
#include "daemon/support/log.h"
#include "daemon/support/system.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

// More than the kernel's ring holds, so that a follower who keeps up misses nothing.
constexpr std::size_t recent_max = 4096;

ring_buffer *open_ring(const Kernel &kernel, ring_buffer_sample_fn callback, void *context) {
    ring_buffer *ring = ring_buffer__new(kernel.map_descriptor("events"), callback, context, nullptr);
    checked(ring ? 0 : -1, "cannot read the kernel's events");
    return ring;
}

} // namespace

void EventFeed::FreeRing::operator()(ring_buffer *ring) const { ring_buffer__free(ring); }

EventFeed::EventFeed(Kernel &kernel, Database &database)
    : kernel_(kernel), history_(database), ring_(open_ring(kernel, on_event, this)),
      end_{.skipped = kernel.counters().events_skipped}, draining_("reading events", 100ms, [this] { drain(); }),
      saving_("saving events", 2s, [this] { save(); }) {}

EventFeed::~EventFeed() {
    try {
        save();
    } catch (const std::exception &error) {
        log_error(std::string("saving events: ") + error.what());
    }
}

int EventFeed::on_event(void *feed, void *bytes, std::size_t) {
    auto &self = *static_cast<EventFeed *>(feed);
    Event event = decode_event(*static_cast<const shared::event *>(bytes), self.kernel_.settings().wall_offset_us);
    self.history_.add(event);
    if (self.recent_.size() == recent_max) self.recent_.pop_front();
    self.recent_.push_back(std::move(event));
    self.end_.taken++;
    // libbpf would go on for as long as the kernel keeps up.
    return ++self.drained_ < recent_max ? 0 : -EAGAIN;
}

void EventFeed::drain() {
    const std::lock_guard lock(mutex_);
    drained_ = 0;
    ring_buffer__consume(ring_.get());
    const std::uint64_t skipped = kernel_.counters().events_skipped;
    if (skipped > end_.skipped) history_.add_skipped(skipped - end_.skipped, unix_us(kernel_.now()));
    end_.skipped = skipped;
}

void EventFeed::save() {
    drain();
    history_.save(unix_us(kernel_.now()));
}

EventFeed::Cursor EventFeed::latest() {
    drain();
    const std::lock_guard lock(mutex_);
    return end_;
}

EventFeed::Batch EventFeed::read(Cursor &cursor) {
    const std::lock_guard lock(mutex_);
    const std::uint64_t due = end_.taken - cursor.taken;
    const auto kept = static_cast<std::ptrdiff_t>(std::min(due, recent_.size()));
    Batch batch{{recent_.end() - kept, recent_.end()}, due - kept + end_.skipped - cursor.skipped};
    cursor = end_;
    return batch;
}

std::uint64_t EventFeed::read_history(std::chrono::microseconds length,
                                      const std::function<void(const Event &)> &visit) {
    save();
    return history_.read(unix_us(kernel_.now()) - length.count(), visit);
}

} // namespace penstock
