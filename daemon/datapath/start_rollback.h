// Puts back the policy that an earlier daemon left in the kernel, if this one's start fails.
#pragma once

#include "daemon/datapath/active_policy.h"

namespace penstock {

// Construct it before anything that publishes or attaches, so that it is destroyed after their threads have ended.
// Belongs to the main thread.
class StartRollback {
public:
    explicit StartRollback(shared::settings &settings, ActivePolicy &active_policy);
    ~StartRollback();

    // Call it once the start has succeeded.
    void cancel();

private:
    shared::settings &settings_;
    ActivePolicy &active_policy_;
    CompiledPolicy policy_;
    std::unique_ptr<const shared::settings> earlier_settings_;
};

} // namespace penstock
