// penstock events.
#include <sstream>

#include <nlohmann/json.hpp>

#include "tests/wire/telemetry/telemetry_test.h"

namespace penstock::lab {
namespace {

using nlohmann::json;

class Events : public TelemetryTest {
protected:
    json history(const std::string &key = "", const std::string &since = "25h") {
        return key.empty() ? penstock.json({"events", "--since", since})
                           : penstock.json({"events", "--since", since, "--key", key});
    }
};

TEST_F(Events, SayWhyARequestWasRefusedWithoutItsQuery) {
    start();
    penstock.set_wall_clock(std::chrono::sys_days(std::chrono::year(2030) / 5 / 6) + 7h);
    EXPECT_EQ(history(), json::array());
    ASSERT_EQ(send("acme", 4, "/v1/things?token=hunter2"), 429);
    const json expected = {{"time", "2030-05-06T07:00:00Z"},
                           {"result", "refused"},
                           {"limit", "calls"},
                           {"key", "acme"},
                           {"address", lab.client.ipv4()},
                           {"method", "GET"},
                           {"path", "/v1/things"},
                           {"wait", 60},
                           {"observed", false},
                           {"count", 1}};
    EXPECT_EQ(history(), json::array({expected}));
    EXPECT_PRED2(holds, penstock.run({"events", "--since", "1m"}), "GET /v1/things  wait 60s\n");
}

TEST_F(Events, ComeFromTheDaemonPathToo) {
    start();
    send("acme", 3);
    ASSERT_EQ(connect().call(via_daemon(get("/a//b?c", {"X-Org: acme"}))).status, 429);
    EXPECT_EQ(history("acme").at(0).at("path"), "/a/b");
}

TEST_F(Events, AreFoundByAnyPartOfTheKeyOrByAddress) {
    start();
    send("acme", 2, "/devices/Lamp");
    send("acme corp", 4);
    ASSERT_EQ(send("acme", 1, "/secret"), 403);
    EXPECT_EQ(history("LAMP").at(0).at("result"), "flagged");
    EXPECT_EQ(history("acme").size(), 1U);
    EXPECT_EQ(history("acme corp").size(), 1U);
    EXPECT_EQ(history("nobody").size(), 0U);
    EXPECT_EQ(history(lab.client.ipv4()).size(), 3U);
    EXPECT_PRED2(holds, penstock.run({"events", "--since", "1m"}), "denied");
}

TEST_F(Events, AreFollowedLiveFromNowOn) {
    start();
    send("earlier", 4);
    Process all = penstock.start_command({"events"});
    Process one = penstock.start_command({"events", "--key", "second", "--json"});
    all.wait_for_output("Following");
    one.wait_for_output("Following");
    send("first", 4);
    send("second", 4);
    all.wait_for_output("second");
    one.wait_for_output("}\n");
    EXPECT_PRED2(holds, all.out(), "first");
    EXPECT_FALSE(holds(all.out(), "earlier"));
    EXPECT_EQ(json::parse(one.out()).at("key"), "second");

    EXPECT_EQ(penstock.stop(), 0);
    EXPECT_EQ(all.finish().status, 1);
}

TEST_F(Events, AnswerADayLaterAfterAFloodAndARestart) {
    start();
    send("quiet", 4);
    for (int hour = 0; hour < 24; hour++) {
        send("flood", 50);
        penstock.advance(1h);
    }
    EXPECT_EQ(penstock.stop(), 0);
    penstock.start();
    EXPECT_EQ(history("quiet").size(), 1U);
    EXPECT_EQ(history("quiet", "23h").size(), 0U);
}

TEST_F(Events, OfEachKeyAddUpToItsRefusalsUnderAFlood) {
    start();
    Process follower = penstock.start_command({"events", "--key", "flood", "--json"});
    follower.wait_for_output("Following");
    const auto sum = [](const json &events) {
        std::uint64_t requests = 0;
        for (const json &event : events) requests += event.at("count").get<std::uint64_t>();
        return requests;
    };
    send("flood", 3 + 2500);
    send("steady", 3 + 80);
    EXPECT_EQ(sum(history("flood")), 2500U);
    send("flood", 2500);

    EXPECT_TRUE(eventually([&] {
        json followed = json::array();
        std::istringstream lines(follower.out().substr(0, follower.out().rfind('\n') + 1));
        for (std::string line; std::getline(lines, line);) followed.push_back(json::parse(line));
        return sum(followed) == 5000;
    }));
    EXPECT_EQ(penstock.stop(), 0);
    penstock.start();
    EXPECT_EQ(sum(history("flood")), 5000U);
    EXPECT_EQ(sum(history("steady")), 80U);
}

TEST_F(Events, WhileTheDaemonIsDeadAreKept) {
    start();
    penstock.kill();
    ASSERT_EQ(send("acme", 4), 429);
    penstock.start();
    EXPECT_EQ(history("acme").size(), 1U);
}

TEST_F(Events, InObserveModeSaySo) {
    start();
    penstock.run({"mode", "observe"});
    ASSERT_EQ(send("acme", 4), 200);
    EXPECT_PRED2(holds, penstock.run({"events", "--since", "1m"}), "(observed only)");
}

TEST_F(Events, NeverHoldAControlCharacter) {
    start();
    send("a\tb\xc2\x9b"
         "2J\xe2\x80\xae\xff",
         4, "/%1b%5b2J%0a");
    for (const std::string &output : {penstock.run({"events", "--since", "1m"}), penstock.run({"top"})}) {
        EXPECT_PRED2(holds, output, R"(a\x09b\xc2\x9b2J\xe2\x80\xae\xff)");
    }
    EXPECT_EQ(history().at(0).at("path"), "/%1b%5b2j%0a");
}

TEST_F(Events, RefuseABadDuration) {
    const Outcome outcome = penstock.command({"events", "--since", "yesterday"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_PRED2(holds, outcome.err, "not a duration");
}

} // namespace
} // namespace penstock::lab
