// The daemon's threads, and the periodic tasks that they run.
#include <filesystem>
#include <fstream>

#include "penstock/state.h"
#include "tests/wire/lifecycle/lifecycle_test.h"

namespace penstock::lab {
namespace {

class Threads : public LifecycleTest {
protected:
    using Names = std::multiset<std::string>;

    Names names() {
        Names found;
        const std::string tasks = "/proc/" + std::to_string(penstock.daemon().pid()) + "/task";
        for (const auto &task : std::filesystem::directory_iterator(tasks)) {
            if (std::string name; std::ifstream(task.path() / "comm") >> name) found.insert(name);
        }
        return found;
    }

    // A thread names itself a moment after it has started.
    void expect_idle_threads_and(Names expected) {
        expected.insert({"penstockd", "relay", "attachment", "control", "timers", "sweeps", "disk"});
        Names found;
        EXPECT_TRUE(eventually([&] { return (found = names()) == expected; })) << testing::PrintToString(found);
    }
};

TEST_F(Threads, AnIdleDaemonHasSevenAndEachHasAName) {
    penstock.start(slow_policy(5));
    penstock.run({"status"});
    expect_idle_threads_and({});
}

TEST_F(Threads, AFeatureGetsItsThreadWhenAReloadTurnsItOn) {
    penstock.start(slow_policy(5));
    penstock.reload(slow_policy(5) + "[metrics]\nlisten = \"127.0.0.1:9464\"\n[identity]\nregistered = true\n");
    expect_idle_threads_and({"metrics", "identity"});
}

TEST_F(Threads, TheClocksGoOnWhileTheRelayIsOutOfService) {
    penstock.start(slow_policy(5));
    // A repair of the pair needs a netlink socket.
    Process({"prlimit", "--pid", std::to_string(penstock.daemon().pid()), "--nofile=3:"}).finish();
    lab.server.sh("ip link set penstock0 down");
    penstock.daemon().wait_for_output("the relay is out of service");

    shared::settings &settings = penstock.settings();
    const auto last_beat = settings.alive_until_us;
    const auto tick = settings.tick;
    settings.wall_offset_us = 0;
    wait_for("the clocks", [&] { return settings.tick > tick && settings.wall_offset_us != 0; });
    EXPECT_EQ(settings.alive_until_us, last_beat);
}

} // namespace
} // namespace penstock::lab
