// The fixture of the network tests: a Trial, run first on the kernel's path and then on the daemon's.
#pragma once

#include <gtest/gtest.h>

#include "tests/support/trial.h"

namespace penstock::lab {

class NetworkTest : public testing::Test, public Trial {
protected:
    void on_both_paths(const std::function<void(Path)> &traffic) {
        on_one_path(Path::kernel, &Totals::by_kernel, traffic);
        on_one_path(Path::daemon, &Totals::by_daemon, traffic);
    }

    void mix_on_both_paths(int callers = 4, int requests = 50) {
        on_both_paths([&](Path path) { crowd(*this, callers, [&](Caller &caller) { caller.mix(requests, path); }); });
    }

private:
    void on_one_path(Path path, std::uint64_t Totals::*decided, const std::function<void(Path)> &traffic) {
        if (HasFailure()) return;
        SCOPED_TRACE(path == Path::kernel ? "on the kernel's path" : "on the daemon's path");
        const Totals before = penstock.totals();
        try {
            traffic(path);
        } catch (const std::exception &error) {
            FAIL() << error.what();
        }
        verify();
        EXPECT_GT(penstock.totals().*decided, before.*decided);
    }
};

} // namespace penstock::lab
