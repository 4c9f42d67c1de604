// Holds the policy that the programs enforce, and switches them to a new one atomically.
#pragma once

#include <memory>
#include <mutex>

#include "daemon/datapath/control_program.h"
#include "daemon/datapath/publisher.h"

namespace penstock {

// One published policy: as parsed, for the daemon, and as compiled, for the kernel.
struct Generation {
    Policy policy;
    std::unique_ptr<const shared::policy> block; // with every stats_index, id and time filled in
    std::vector<SpecialParams> special_params;   // likewise
};

// Thread-safe.
class ActivePolicy {
public:
    ActivePolicy(const Maps &maps, shared::settings &settings, const LimitClock &clock, ControlProgram &control);

    // Makes a policy the active one in one step, its mode and when_daemon_down included. A failure changes nothing.
    void publish(Policy policy, CompiledPolicy compiled);
    // Null until the first publish(). It does not change during a ControlProgram::run().
    std::shared_ptr<const Generation> generation() const;

    // For StartRollback. The block is null if no policy is active. Nothing may be published after reinstate().
    CompiledPolicy read() const;
    void reinstate(CompiledPolicy earlier);

private:
    const Maps &maps_;
    shared::settings &settings_;
    ControlProgram &control_;
    Publisher publisher_;

    std::mutex publish_mutex_;
    mutable std::mutex generation_mutex_;
    std::shared_ptr<const Generation> generation_;
};

} // namespace penstock
