// Holds the policy that the programs enforce, and switches them to a new one atomically.
#include "daemon/datapath/active_policy.h"

#include <atomic>

namespace penstock {

ActivePolicy::ActivePolicy(const Maps &maps, shared::settings &settings, const LimitClock &clock,
                           ControlProgram &control)
    : maps_(maps), settings_(settings), control_(control), publisher_(maps, settings, clock) {}

void ActivePolicy::publish(Policy policy, CompiledPolicy compiled) {
    const std::lock_guard one_at_a_time(publish_mutex_);
    const auto current = generation();
    const auto inherited = current ? nullptr : publisher_.read_active();
    const uint32_t index =
        publisher_.stage(compiled, policy.max_buckets, current ? current->block.get() : inherited.get());
    const auto next = std::make_shared<const Generation>(
        Generation{std::move(policy), std::move(compiled.block), std::move(compiled.special_params)});

    const auto between_commands = control_.pause();
    const std::lock_guard lock(generation_mutex_);
    generation_ = next;
    std::atomic_ref(settings_.active_policy) = index;
    std::atomic_ref(settings_.observing) = next->policy.mode == Mode::observe;
    std::atomic_ref(settings_.resets_when_daemon_down) = next->policy.resets_when_daemon_down;
}

CompiledPolicy ActivePolicy::read() const {
    CompiledPolicy active{.block = publisher_.read_active()};
    if (!active.block) return active;
    maps_.special_params.for_each([&](const shared::special_key &key, const shared::params &params) {
        if (key.generation == active.block->generation) active.special_params.push_back({key, params});
    });
    return active;
}

void ActivePolicy::reinstate(CompiledPolicy earlier) {
    const std::lock_guard one_at_a_time(publish_mutex_);
    std::atomic_ref(settings_.active_policy) =
        publisher_.stage(earlier, maps_.buckets.capacity(), generation()->block.get());
}

std::shared_ptr<const Generation> ActivePolicy::generation() const {
    const std::lock_guard lock(generation_mutex_);
    return generation_;
}

} // namespace penstock
