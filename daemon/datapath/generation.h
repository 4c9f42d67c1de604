// One published policy, as the daemon and the kernel each read it.
#pragma once

#include "daemon/policy/compile.h"

namespace penstock {

struct Generation {
    Policy policy;
    std::unique_ptr<const shared::policy> block; // with every slot, id and time filled in
    std::vector<SpecialParams> special_params;   // likewise
};

} // namespace penstock
