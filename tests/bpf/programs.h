// The real programs, loaded but attached to nothing, on a supplied clock.
#pragma once

#include <gtest/gtest.h>

#include "daemon/datapath/kernel.h"
#include "tests/support/sandbox.h"

namespace penstock::lab {

class ProgramsTest : public testing::Test {
protected:
    ProgramsTest() {
        kernel.settings.supplied_now_us = SECOND_US;
        kernel.settings.wall_offset_us = -static_cast<int64_t>(SECOND_US); // so the calendar reads 1970
        kernel.settings.serving = true;
        kernel.settings.ports[8080] = shared::PORT_LIMITED;
    }

    void publish(const std::string &text) {
        const Policy policy = parse_policy("interface = \"lo\"\nports = [8080]\n" + text);
        kernel.active_policy.publish(policy, compile(policy, {}));
    }

    void advance_us(uint64_t time_us) { kernel.settings.supplied_now_us += time_us; }

    Sandbox sandbox; // the programs really send the clones that they make
    Kernel kernel;
};

} // namespace penstock::lab
