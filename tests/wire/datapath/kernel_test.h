// A fixture that drives the programs from inside the test, with no daemon and no heartbeat.
#pragma once

#include <optional>

#include "daemon/datapath/attachment.h"
#include "daemon/datapath/kernel.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {

class KernelTest : public testing::Test {
protected:
    KernelTest() { restart(); }

    void restart() {
        attachment.reset();
        kernel.reset();
        kernel.emplace(KernelOptions{.name = "default"});
        attachment.emplace(kernel->programs, kernel->maps, kernel->settings, kernel->control);
    }

    const shared::policy &publish(const std::string &text, const LiveState &live = {}) {
        const Policy policy = parse_policy("interface = [\"eth0\", \"lo\"]\nports = [8080]\nmax_buckets = 4096\n"
                                           "max_connections = 4096\n" +
                                           text);
        kernel->active_policy.publish(policy, compile(policy, live));
        return *kernel->active_policy.generation()->block;
    }

    void attach(const std::string &text) {
        publish(text);
        kernel->settings.serving = true;
        attachment->configure(kernel->active_policy.generation()->policy);
    }

    template <typename Table>
    static size_t entries(const Table &table) {
        size_t count = 0;
        table.for_each([&](const auto &, const auto &) { count++; });
        return count;
    }

    Lab lab;
    std::optional<Kernel> kernel;
    std::optional<Attachment> attachment;
};

} // namespace penstock::lab
