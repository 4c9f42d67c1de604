// Changing limits while running: overrides, plans, reloads and the mode.
#include <random>

#include "tests/support/servers.h"
#include "tests/wire/control/fixture.h"

namespace penstock::lab {
namespace {

const std::string plans = R"(
[plans.silver]
calls = { capacity = 200, refill = "2/s" }
[plans.gold]
calls = { capacity = 300, refill = "0.5/s" }
)";

class LiveChange : public ControlTest {
protected:
    void set_limit(int capacity, const Arguments &more = {}, const std::string &refill = "1/s") {
        Arguments line{"limit", "set", "calls", "--capacity", std::to_string(capacity), "--refill", refill};
        line.insert(line.end(), more.begin(), more.end());
        penstock.run(line);
    }
};

TEST_F(LiveChange, ParametersComeFromTheFirstSourceThatHasThem) {
    penstock.start(org_policy() + plans + R"(
[orgs.planned]
plan = "silver"
[orgs.special]
plan = "silver"
limits.calls = { capacity = 400, refill = "1/s" }
)");
    const auto capacities = [&] {
        return std::vector{call_as("plain").limit(), call_as("planned").limit(), call_as("special").limit()};
    };
    using Capacities = std::vector<std::int64_t>;
    EXPECT_EQ(capacities(), (Capacities{100, 200, 400}));

    set_limit(150);
    EXPECT_EQ(capacities(), (Capacities{150, 200, 400}));

    for (const char *org : {"plain", "planned", "special"}) penstock.run({"plan", "set", org, "gold"});
    EXPECT_EQ(capacities(), (Capacities{300, 300, 400}));

    for (const char *org : {"plain", "special"}) set_limit(500, {"--org", org});
    EXPECT_EQ(capacities(), (Capacities{500, 300, 500}));

    for (const char *org : {"plain", "special"}) penstock.run({"limit", "unset", "calls", "--org", org});
    for (const char *org : {"plain", "planned", "special"}) penstock.run({"plan", "unset", org});
    penstock.run({"limit", "unset", "calls"});
    EXPECT_EQ(capacities(), (Capacities{100, 200, 400}));
    EXPECT_EQ(penstock.json({"limit", "list"}), json::array());
}

TEST_F(LiveChange, ALoweredCapacityCapsTheBalanceAndEveryWaitProvesEnough) {
    penstock.start(org_policy());
    call_as("acme", 80);
    set_limit(10);
    EXPECT_EQ(bucket("acme").at("remaining"), 10);
    for (int left = 9; left >= 0; left--) EXPECT_EQ(call_as("acme").remaining(), left);
    for (int round = 0; round < 3; round++) {
        const Response refused = call_as("acme");
        ASSERT_EQ(refused.status, 429);
        EXPECT_EQ(refused.remaining(), 0);
        penstock.advance(std::chrono::seconds(refused.retry_after()));
        EXPECT_EQ(call_as("acme").status, 200);
    }
}

TEST_F(LiveChange, AFullBucketStaysFullAndAnotherKeepsItsTokens) {
    penstock.start(org_policy());
    call_as("rested");
    call_as("busy", 31);
    penstock.advance(1s);
    set_limit(1000);
    EXPECT_EQ(call_as("rested").remaining(), 999);
    EXPECT_EQ(call_as("busy").remaining(), 69);
}

TEST_F(LiveChange, AQuotaKeepsItsCount) {
    penstock.start(org_policy("quota = \"5/h\""));
    call_as("acme", 4);
    penstock.run({"limit", "set", "calls", "--quota", "60/h"});
    EXPECT_EQ(call_as("acme").remaining(), 55);
    penstock.run({"limit", "set", "calls", "--quota", "3/h"});
    EXPECT_EQ(call_as("acme").status, 429);
}

TEST_F(LiveChange, ADrainedBucketStaysDrainedThroughAReload) {
    penstock.start(org_policy(slow_bucket(2)));
    call_as("acme", 2);
    penstock.reload(org_policy(slow_bucket(2)) + R"(
[limits.added]
per = "address"
quota = "7/h"
[[routes]]
match = ["/added"]
limits = ["added"]
)");
    EXPECT_EQ(call_as("acme").status, 429);
    EXPECT_EQ(call_as("acme", 1, "/added").limit(), 7);
}

TEST_F(LiveChange, TheListingPredictsTheHeadersWhateverHasChanged) {
    penstock.start(org_policy() + plans);
    const std::string orgs[] = {"acme", "An organisation whose name is too long to fit in a key"};
    for (const std::string &org : orgs) call_as(org, 60);
    std::mt19937 random(7); // NOLINT: the same sequence every time
    for (int step = 0; step < 40; step++) {
        const std::string &changed = orgs[random() % 2];
        const int capacity = static_cast<int>(20 + random() % 200);
        const std::function<void()> changes[] = {
            [&] { set_limit(capacity, {}, "7/3s"); },
            [&] { set_limit(capacity, {"--org", changed}, "0.3/s"); },
            [&] { penstock.run({"limit", "unset", "calls", "--org", changed}); },
            [&] { penstock.run({"plan", "set", changed, capacity % 2 ? "gold" : "silver"}); },
            [&] { penstock.run({"plan", "unset", changed}); },
        };
        changes[random() % std::size(changes)]();
        penstock.advance(std::chrono::milliseconds(random() % 700));

        const std::string &caller = orgs[random() % 2];
        const json listed = bucket(caller);
        const Response response = call_as(caller);
        ASSERT_EQ(listed.at("capacity"), response.limit()) << "step " << step;
        ASSERT_EQ(listed.at("remaining"), response.remaining() + (response.status == 200)) << "step " << step;
    }
}

TEST_F(LiveChange, AcknowledgedCommandsOutlastAReloadAndALossOfPower) {
    penstock.start(org_policy() + plans);
    set_limit(5, {"--org", "Acme Inc"}, "0.25/m");
    penstock.run({"reload"});
    penstock.run({"plan", "set", "globex", "gold"});
    penstock.lose_power();
    penstock.start();
    EXPECT_EQ(call_as("Acme Inc").header("X-RateLimit-Policy"), "5;w=1200");
    EXPECT_EQ(call_as("globex").limit(), 300);
    EXPECT_EQ(penstock.json({"limit", "list"}).at(0).at("org"), "Acme Inc");
    EXPECT_TRUE(holds(penstock.run({"plan", "list"}), "globex  gold"));
}

TEST_F(LiveChange, AnOverrideWithAnEndEndsEvenAcrossARestart) {
    penstock.start(org_policy());
    set_limit(5, {"--for", "12h"});
    set_limit(6, {"--org", "acme", "--for", "24h"});
    penstock.stop();
    penstock.advance(12h - 1s);
    penstock.start();
    EXPECT_EQ(call_as("other").limit(), 5);
    penstock.advance(1s);
    EXPECT_TRUE(eventually([&] { return call_as("other").limit() == 100; }));
    EXPECT_EQ(call_as("acme").limit(), 6);
    EXPECT_EQ(penstock.json({"limit", "list"}).size(), 1U);
}

TEST_F(LiveChange, TimedOverridesFallBackToWhatTheyCovered) {
    penstock.start(org_policy());
    for (const Arguments &whose : {Arguments{}, {"--org", "acme"}}) {
        const int extra = whose.empty() ? 0 : 1;
        set_limit(300 + extra, whose);
        for (const auto &[capacity, length] : {std::pair{700, "1h"}, {800, "3h"}, {900, "2h"}}) {
            Arguments options = whose;
            options.insert(options.end(), {"--for", length});
            set_limit(capacity + extra, options);
        }
    }
    const json listed = penstock.json({"limit", "list"});
    ASSERT_EQ(listed.size(), 6U);
    EXPECT_EQ(listed[0].at("from"), nullptr);
    EXPECT_EQ(listed[2].at("capacity"), 300);
    EXPECT_EQ(listed[2].at("from"), listed[1].at("until"));
    EXPECT_EQ(listed[3].at("from"), nullptr);

    penstock.stop();
    penstock.start();
    for (const auto &[capacity, lasts] : {std::pair{900, 2h}, {800, 1h}, {300, 0h}}) {
        EXPECT_TRUE(eventually([&] { return call_as("other").limit() == capacity; })) << capacity;
        EXPECT_EQ(call_as("acme").limit(), capacity + 1);
        penstock.advance(lasts);
    }
}

TEST_F(LiveChange, APermanentOverrideOrAnUnsetEndsTheTimedOnes) {
    penstock.start(org_policy());
    set_limit(900, {"--for", "1h"});
    EXPECT_TRUE(
        holds(penstock.run({"limit", "set", "calls", "--capacity", "300", "--refill", "1/s"}), "this replaces"));
    EXPECT_EQ(call_as("acme").limit(), 300);
    EXPECT_TRUE(holds(penstock.run({"limit", "set", "calls", "--capacity", "900", "--refill", "1/s", "--for", "1h"}),
                      "; then"));
    penstock.run({"limit", "unset", "calls"});
    EXPECT_EQ(call_as("acme").limit(), 100);
    EXPECT_EQ(penstock.json({"limit", "list"}), json::array());
}

TEST_F(LiveChange, ATimedOverrideFallsBackOnEveryHostOfAFleet) {
    const Process redis = start_redis(lab.server);
    const std::string policy = org_policy() + "[fleet]\nredis = \"redis://127.0.0.1\"\n";
    Penstock second(lab.server, "second");
    second.freeze_clock();
    penstock.start(policy);
    second.start("ports = [8081]\n" + policy);
    second.run({"limit", "set", "calls", "--capacity", "300", "--refill", "1/s"});
    wait_for("the lasting override", [&] { return call_as("acme").limit() == 300; });
    second.run({"limit", "set", "calls", "--capacity", "900", "--refill", "1/s", "--for", "1h"});
    wait_for("the timed override", [&] { return call_as("acme").limit() == 900; });
    penstock.advance(2h);
    EXPECT_TRUE(eventually([&] { return call_as("acme").limit() == 300; }));
}

TEST_F(LiveChange, AnOverrideThatNoLongerFitsIsShownAsIgnored) {
    penstock.start(org_policy());
    set_limit(5);
    penstock.reload(org_policy("quota = \"9/h\""));
    EXPECT_EQ(call_as("acme").limit(), 9);
    EXPECT_TRUE(holds(penstock.json({"limit", "list"}).at(0).at("ignored"), "cannot change its kind"));
}

TEST_F(LiveChange, CommandsThatCannotApplyNameTheCauseAndChangeNothing) {
    penstock.start(org_policy() + plans);
    expect_failure(1, {"limit", "set", "cals", "--quota", "5/h"}, "did you mean \"calls\"");
    expect_failure(1, {"limit", "set", "calls", "--quota", "5/h"}, "cannot change its kind");
    expect_failure(1, {"limit", "unset", "nothing"}, "no limit \"nothing\"");
    expect_failure(1, {"plan", "set", "acme", "bronze"}, "no plan \"bronze\"");
    expect_failure(2, {"limit", "set", "calls", "--capacity", "5"}, "--refill");
    expect_failure(2, {"limit", "set", "calls", "--capacity", "0", "--refill", "1/s"}, "capacity is 0");
    expect_failure(2, {"limit", "set", "calls", "--capacity", "5", "--refill", "fast"}, "not a rate");
    expect_failure(2, {"limit", "set", "calls", "--org", "", "--capacity", "5", "--refill", "1/s"}, "empty");
    expect_failure(2, {"limit", "set", "calls", "--quota", "5/h", "--for", "12"}, "not a duration");
    EXPECT_EQ(penstock.json({"limit", "list"}), json::array());
    EXPECT_EQ(call_as("acme").limit(), 100);
}

TEST_F(LiveChange, ObserveModeCountsAndChangesNoByte) {
    penstock.start("mode = \"observe\"\n" + org_policy(slow_bucket(2)));
    Connection client = connect();
    const std::string request = get("/", {"X-Org: acme"});
    std::string sent;
    for (int i = 0; i < 5; i++, sent += request) EXPECT_EQ(client.call(request).raw, response());
    EXPECT_EQ(penstock.status_number("/requests/allowed"), 2);
    EXPECT_EQ(penstock.status_number("/requests/refused"), 3);
    EXPECT_TRUE(holds(warnings(), "penstock mode enforce"));

    for (const std::string &odd : {via_daemon(request), request + request}) {
        EXPECT_EQ(connect().call(odd).raw, response());
        sent += odd;
    }
    EXPECT_TRUE(eventually([&] { return app.received() == sent; }));
    EXPECT_EQ(penstock.totals().splits, 0U);

    penstock.run({"mode", "enforce"});
    EXPECT_EQ(client.call(request).status, 429);
    penstock.run({"mode", "observe"});
    EXPECT_EQ(client.call(request).raw, response());
}

TEST_F(LiveChange, AChosenModeHoldsUntilTheFileAgrees) {
    penstock.start(org_policy());
    penstock.run({"mode", "observe"});
    penstock.run({"reload"});
    penstock.kill();
    penstock.start();
    EXPECT_EQ(penstock.status().at("mode"), "observe");
    EXPECT_TRUE(holds(warnings(), "chosen with `penstock mode`"));

    penstock.reload("mode = \"observe\"\n" + org_policy());
    penstock.reload(org_policy());
    EXPECT_EQ(call_as("acme").limit(), 100);
}

} // namespace
} // namespace penstock::lab
