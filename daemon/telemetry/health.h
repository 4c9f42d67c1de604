// Whether the daemon is doing its job, as `status` and the metrics both report it.
#pragma once

#include <functional>
#include <string>

namespace penstock {

struct Health {
    bool attached = false; // and ahead of other programs, on every interface of the policy that exists
    bool relay_up = false;
    std::string reload_failure, save_failure; // empty for none
};

// Any thread may call it.
using HealthCheck = std::function<Health()>;

} // namespace penstock
