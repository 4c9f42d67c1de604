// penstock battery, and the guard that it feeds.
#include "tests/wire/control/fixture.h"

namespace penstock::lab {
namespace {

std::string guard_policy(const std::string &thresholds = "min_battery = 20\nresume_battery = 30") {
    return "[limits.battery]\nper = \"{device}\"\n" + thresholds +
           "\n[[routes]]\nmatch = [\"/{device}\"]\nlimits = [\"battery\"]\n";
}

class Battery : public ControlTest {
protected:
    bool is_refused(const std::string &device) { return connect().get("/" + device).status == 429; }
    void report(const std::string &device, const std::string &level) {
        penstock.run({"battery", "set", device, level});
    }
};

TEST_F(Battery, LevelsAndTheirHistoryOutlastALossOfPower) {
    penstock.start(guard_policy());
    const std::string long_name(100, 'D');
    penstock.run({"battery", "set", "-"}, "Charging 19.9\nCharging 29\nfalling 20\n" + long_name + " 0");
    penstock.lose_power();
    penstock.start();
    EXPECT_TRUE(is_refused("CHARGING"));
    EXPECT_TRUE(is_refused(long_name));
    EXPECT_FALSE(is_refused("falling"));
    report("charging", "29.9%");
    EXPECT_TRUE(is_refused("charging"));
    report("charging", "30");
    EXPECT_FALSE(is_refused("charging"));
}

TEST_F(Battery, AReloadJudgesTheKnownLevelsAgain) {
    penstock.start(bucket_policy(5));
    EXPECT_TRUE(holds(penstock.command({"battery", "set", "a", "35"}).err, "no effect"));
    penstock.reload(guard_policy("min_battery = 40"));
    EXPECT_TRUE(is_refused("a"));
    penstock.reload(guard_policy());
    EXPECT_FALSE(is_refused("a"));
}

TEST_F(Battery, AnOldReportIsListedButRefusesNothing) {
    penstock.start(guard_policy());
    penstock.set_wall_clock(std::chrono::sys_days(std::chrono::year(2030) / 1 / 2));
    report("a", "5");
    json level{{"device", "a"}, {"percent", 5}, {"reported", "2030-01-02T00:00:00Z"}, {"low", true}};
    EXPECT_EQ(penstock.json({"battery", "list"}), json::array({level}));
    penstock.advance(24h);
    level["low"] = false;
    EXPECT_EQ(penstock.json({"battery", "list"}), json::array({level}));
    EXPECT_FALSE(is_refused("a"));
}

TEST_F(Battery, BadLinesAreNumberedAndTheRestApplied) {
    penstock.start(guard_policy());
    const std::string input = "\xef\xbb\xbf"
                              "a\t5%\r\n\r\nb lots\rc,6 \r\n" +
                              std::string(300'000, 'x') + " 5\r\nd 150\r\ne 7";
    const Outcome outcome = penstock.command({"battery", "set", "-"}, input);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.out, "applied 3 reports\n");
    for (const char *line : {"line 3: \"lots\"", "line 5: it is too long", "line 6: \"150\""}) {
        EXPECT_TRUE(holds(outcome.err, line));
    }
    for (const char *device : {"a", "c", "e"}) EXPECT_TRUE(is_refused(device)) << device;
    expect_failure(2, {"battery", "set", "a", "150"}, "from 0 to 100");
    expect_failure(2, {"battery", "set", "a"}, "PERCENT");
}

TEST_F(Battery, AnExportNamesDevicesAsThePathsDo) {
    penstock.start("strip_suffixes = [\".*\"]\n" + guard_policy());
    EXPECT_EQ(penstock.run({"battery", "set", "-"}, "Device ID;Battery (%)\r\nT7.json;12,5\r\n"), "applied 1 report\n");
    report("t8.xml", "5");
    const Totals before = penstock.totals();
    for (const char *device : {"t7", "t7.csv", "t8.json/"}) EXPECT_TRUE(is_refused(device)) << device;
    EXPECT_EQ(penstock.totals().by_daemon, before.by_daemon);
    EXPECT_EQ(connect().call(via_daemon(get("/t7.yaml"))).status, 429);
    EXPECT_FALSE(is_refused("t7.a.b"));

    const Outcome ambiguous = penstock.command({"battery", "set", "-"}, "Hall 1,15\n");
    EXPECT_EQ(ambiguous.status, 1);
    EXPECT_TRUE(holds(ambiguous.err, "line 1: it is ambiguous"));
    EXPECT_EQ(penstock.json({"battery", "list"}).size(), 2U);
}

TEST_F(Battery, ManyComplaintsDoNotStallALongInput) {
    penstock.start(guard_policy());
    std::string input;
    for (int i = 0; i < 20'000; i++) input += "device-" + std::to_string(i) + " 10\nunreadable-line-of-some-length\n";
    EXPECT_EQ(penstock.command({"battery", "set", "-"}, input).out, "applied 20000 reports\n");
    EXPECT_EQ(penstock.entries("low_batteries"), 20'000U);
}

TEST_F(Battery, AnOpenFeedTakesEffectAndHoldsUpNeitherCommandsNorAStop) {
    penstock.start(guard_policy());
    Process feed = penstock.start_command({"battery", "set", "-"});
    feed.write("a 5\nb 1");
    EXPECT_TRUE(eventually([&] { return is_refused("a"); }));
    report("a", "50");
    EXPECT_EQ(penstock.stop(), 0);
    feed.wait_for_output("penstockd stopped");
    EXPECT_EQ(feed.finish().status, 1);

    penstock.start();
    EXPECT_FALSE(is_refused("b")) << "its line might have gone on to say 100";
}

} // namespace
} // namespace penstock::lab
