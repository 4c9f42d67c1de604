// penstock top, in a real terminal and without one.
#include <nlohmann/json.hpp>
#include <regex>

#include "tests/wire/telemetry/telemetry_test.h"

namespace penstock::lab {
namespace {

class Top : public TelemetryTest {
protected:
    std::string tmux(const std::string &command) const {
        return lab.server.sh("LC_ALL=C.UTF-8 tmux -f /dev/null -S " + scratch_path("tmux") + " " + command);
    }

    // Afterwards the shell shows the exit status, and whether the terminal echoes again.
    void open_top() const {
        const std::string script =
            scratch_file("top.sh", "trap : INT\n" + built("penstock") +
                                       " top\necho \"status $? $(stty -a | grep -o ' .\\?echo ')\"\nexec cat\n");
        tmux("new-session -d -x 80 -y 8 'exec sh " + script + "'");
    }

    std::string screen() const { return tmux("capture-pane -p"); }

    testing::AssertionResult shows(const std::string &pattern) const {
        if (eventually([&] { return std::regex_search(screen(), std::regex(pattern)); }))
            return testing::AssertionSuccess();
        return testing::AssertionFailure() << "the screen is\n" << screen();
    }
};

TEST_F(Top, FollowsTheBusiestKeysUntilQIsPressed) {
    start();
    open_top();
    ASSERT_TRUE(shows("No key has been charged"));
    send("small", 5, "/roomy");
    send("caf\u00e9", 40, "/roomy");
    send("greedy", 4);
    EXPECT_TRUE(shows("allowed 48 +refused 1 "));
    EXPECT_TRUE(shows("calls +greedy +3 +3 +- +refused\nroomy +caf\u00e9 +40 +1000 +-\nroomy +small +5 "));
    tmux("send-keys q");
    EXPECT_TRUE(shows("status 0 +echo"));
    EXPECT_FALSE(holds(screen(), "greedy"));
}

TEST_F(Top, ShowsTheRateBetweenFrames) {
    start();
    send("acme", 100, "/roomy");
    open_top();
    ASSERT_TRUE(shows("acme +100 "));
    // The clock moves on until a frame is seen, since the next one, with no time gone by, has no rate.
    EXPECT_TRUE(eventually([&] {
        penstock.advance(100ms);
        return std::regex_search(screen(), std::regex("acme +\\d+ +1000 +0\\.0"));
    }));
}

TEST_F(Top, FitsTheTerminalAsItChangesSize) {
    start();
    for (int org = 1; org <= 12; org++) send("org-" + std::to_string(org) + "-" + std::string(90, 'x'), org, "/roomy");
    open_top();
    ASSERT_TRUE(shows("org-12-x+ +12 .*\n.*\n.*\n.*org-9-"));
    tmux("resize-window -x 120 -y 20");
    EXPECT_TRUE(shows("org-1-x{40,} +1 "));
    tmux("resize-window -x 20 -y 2");
    EXPECT_TRUE(shows("^Penstock default.*\nallowed 78"));
}

TEST_F(Top, PutsTheTerminalBackOnCtrlC) {
    start();
    open_top();
    ASSERT_TRUE(shows("LIMIT"));
    tmux("send-keys C-c");
    EXPECT_TRUE(shows("status \\d+ +echo"));
}

TEST_F(Top, SaysSoWhenTheDaemonStops) {
    start();
    open_top();
    ASSERT_TRUE(shows("LIMIT"));
    penstock.stop();
    EXPECT_TRUE(shows("penstockd[^]*status 1 +echo"));
}

TEST_F(Top, PrintsOnceWithoutATerminal) {
    start();
    send("acme", 2);
    const std::string table = penstock.run({"top"});
    EXPECT_TRUE(std::regex_search(table, std::regex("\ncalls +acme +2 +3 "))) << table;
    EXPECT_FALSE(holds(table, "\x1b"));
    EXPECT_EQ(penstock.json({"top"}).at(0).at("remaining"), 1);
}

} // namespace
} // namespace penstock::lab
