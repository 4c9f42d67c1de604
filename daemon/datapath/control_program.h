// Runs the `control` program, through which the daemon changes flows and buckets under the programs' own locks.
#pragma once

#include <concepts>
#include <cstdint>
#include <mutex>

#include "penstock/command.h"

namespace penstock {

class Programs;

// Thread-safe: one command runs at a time.
class ControlProgram {
public:
    explicit ControlProgram(Programs &programs);

    // Runs the `control` program between `fill(shared::command &)` and `read(const shared::command &)`, and tells
    // whether the operation was done. `fill` finds the fields before `flow` zeroed and the rest as last used.
    template <std::invocable<shared::command &> Fill, typename Read>
    bool run(shared::operation operation, Fill &&fill, Read &&read) {
        const std::lock_guard lock(mutex_);
        shared::command &command = begin_command(operation);
        fill(command);
        const bool done = run_command();
        read(static_cast<const shared::command &>(command));
        return done;
    }

    // For the operations that need only a flow.
    bool run(shared::operation operation, const shared::flow_key &flow, uint32_t flow_id, uint32_t status = 0);

    // No command runs while the lock is held.
    [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(mutex_); }

private:
    shared::command &begin_command(shared::operation operation);
    bool run_command();

    std::mutex mutex_;
    shared::command *mailbox_;
    int program_;
};

} // namespace penstock
