// Other programs and other instances on the same interface, with TCX and with filters.
#include <bpf/libbpf.h>
#include <linux/pkt_cls.h>

#include <future>

#include "daemon/datapath/tc_filter.h"
#include "penstock/state.h"
#include "tests/wire/lifecycle/lifecycle_test.h"
#include "tests/wire/lifecycle/other_program.h"

namespace penstock::lab {
namespace {

class Neighbours : public LifecycleTest, public testing::WithParamInterface<bool> {
protected:
    void SetUp() override {
        libbpf_set_print(nullptr); // it would report each time that the clsact qdisc is there already
        if (uses_tcx() && !TcxLink::is_available()) GTEST_SKIP() << "no TCX before Linux 6.6";
    }

    static bool uses_tcx() { return GetParam(); }
    static Arguments wrapper() { return uses_tcx() ? Arguments{} : without_tcx; }

    static void start(Penstock &instance, const std::string &policy) {
        instance.write_policy(policy);
        instance.start_under(wrapper());
    }

    // Runs a daemon that should refuse to start, and gives its reason.
    std::string refusal_of(Penstock &instance, const std::string &policy, Arguments line = {}) const {
        instance.write_policy(policy);
        std::ranges::copy(wrapper(), std::back_inserter(line));
        line.insert(line.end(), {built("penstockd"), "--config", instance.policy_path()});
        const Outcome outcome = lab.server.run(line);
        EXPECT_EQ(outcome.status, 1) << outcome;
        return outcome.err;
    }

    std::unique_ptr<TcHook> others_hook(Direction direction) const {
        if (uses_tcx()) return std::make_unique<TcxLink>(others_pins, *find_interface("eth0"), direction);
        return std::make_unique<TcFilter>("other", *find_interface("eth0"), direction);
    }

    // With TC_ACT_OK, the other program hides every packet from those behind it.
    void put_other_first(Direction direction, int verdict = TC_ACT_OK) const {
        others_hook(direction)->attach_first(program_returning(BPF_PROG_TYPE_SCHED_CLS, verdict).get());
    }

    bool becomes_first(Direction direction) const {
        return eventually([&] {
            const auto entries = others_hook(direction)->list();
            return LoadedProgram(entries.at(0).program_id).name() == "wire_" + name_of(direction);
        });
    }

    bool status_passes() const { return penstock.command({"status"}).status == 0; }

    const Pins others_pins{"other"};
    Penstock second{lab.server, "second"};
};

TEST_P(Neighbours, AnEarlierProgramStillRunsAndOutlastsDetach) {
    put_other_first(Direction::ingress);
    put_other_first(Direction::egress);
    start(penstock, slow_policy(5));
    Connection client = connect();
    EXPECT_EQ(client.get("/").remaining(), 4);

    others_hook(Direction::ingress)->replace(program_returning(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_SHOT).get());
    client.send(get("/"));
    EXPECT_TRUE(client.silent_for(100ms));
    others_hook(Direction::ingress)->replace(program_returning(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_OK).get());
    EXPECT_EQ(client.read_response().remaining(), 3);

    penstock.run({"detach"});
    EXPECT_THAT(filters(), Not(HasSubstr("wire_")));
    EXPECT_EQ(others_hook(Direction::ingress)->list().size(), 1U);
    EXPECT_EQ(others_hook(Direction::egress)->list().size(), 1U);
}

TEST_P(Neighbours, ALaterProgramIsOvertaken) {
    start(penstock, slow_policy(9));
    Connection edited = connect();
    int remaining = edited.get("/").remaining();
    for (const Direction direction : {Direction::ingress, Direction::egress}) {
        put_other_first(direction);
        ASSERT_TRUE(becomes_first(direction));
        EXPECT_TRUE(status_passes());
        EXPECT_EQ(edited.get("/").remaining(), --remaining);
        EXPECT_EQ(call_once().remaining(), --remaining);
    }
    penstock.kill();
    EXPECT_EQ(edited.get("/").remaining(), --remaining);
    penstock.run({"detach"});
    EXPECT_THAT(filters(), Not(HasSubstr("wire_")));
}

TEST_P(Neighbours, AProgramThatCameWhileTheDaemonWasAwayIsOvertakenAtTheStart) {
    start(penstock, slow_policy(5));
    penstock.kill();
    put_other_first(Direction::ingress);
    Connection hidden = connect();
    start(penstock, slow_policy(5));
    EXPECT_EQ(call_once().remaining(), 4);
    EXPECT_EQ(hidden.get("/").status, 200);
}

// A packet that was missed, or edited twice, would have the wrong numbers and be sent again.
TEST_P(Neighbours, EveryPacketIsSeenOnceDuringAMove) {
    constexpr int capacity = 1'000'000;
    start(penstock, slow_policy(capacity));
    Connection client = connect();
    int remaining = client.get("/").remaining();
    std::future<void> moves = std::async(std::launch::async, [&] {
        for (int round = 0; round < 3; round++) {
            for (const Direction direction : {Direction::ingress, Direction::egress}) {
                put_other_first(direction, TC_ACT_UNSPEC);
                EXPECT_TRUE(becomes_first(direction));
            }
        }
    });
    while (moves.wait_for(0s) != std::future_status::ready) ASSERT_EQ(client.get("/").remaining(), --remaining);
    moves.get();
    EXPECT_EQ(penstock.totals().parked, 0U);
    for (const Host *host : {&lab.client, &lab.server}) EXPECT_EQ(host->statistic("TcpExtTCPOFOQueue"), 0U);
}

TEST_P(Neighbours, AProgramThatKeepsMovingFirstIsLeftThereAndStatusFails) {
    start(penstock, slow_policy(5));
    for (int round = 0; round < 12; round++) {
        put_other_first(Direction::ingress);
        ASSERT_TRUE(becomes_first(Direction::ingress));
    }
    put_other_first(Direction::ingress);
    const Outcome status = penstock.command({"status"});
    EXPECT_EQ(status.status, 1);
    EXPECT_THAT(status.out, HasSubstr("the program \"other\""));
    EXPECT_THAT(status.out, HasSubstr("keeps taking the first place"));

    penstock.run({"reload"});
    EXPECT_TRUE(status_passes());
    EXPECT_EQ(call_once().remaining(), 4);
}

TEST_P(Neighbours, AFilterOfAnotherKindAtTheFirstPriorityIsAheadOnlyWithoutTcx) {
    lab.server.sh("tc qdisc add dev eth0 clsact; "
                  "tc filter add dev eth0 ingress prio 1 protocol ip u32 match ip dport 9 0xffff flowid 1:1");
    const std::string before = filters();
    penstock.write_policy(slow_policy(5));
    Arguments line = wrapper();
    line.insert(line.end(), {built("penstockd"), "--config", penstock.policy_path()});
    Process daemon = lab.server.start(line);
    daemon.wait_for_output("is ready");
    EXPECT_EQ(call_once().remaining(), 4);
    EXPECT_EQ(status_passes(), uses_tcx());
    if (!uses_tcx()) EXPECT_THAT(penstock.command({"status"}).out, HasSubstr("a u32 filter of priority 1"));
    penstock.run({"detach"});
    EXPECT_EQ(filters(), before);
}

TEST_P(Neighbours, ProgramsThatSomebodyRemovesComeBack) {
    start(penstock, slow_policy(5));
    lab.server.sh(uses_tcx() ? "rm " + penstock.pin_path("tcx_ingress_*") : "tc qdisc delete dev eth0 clsact");
    EXPECT_TRUE(eventually([&] { return penstock.log().find("no longer on eth0") != std::string::npos; }));
    EXPECT_TRUE(eventually([&] { return status_passes(); }));
    EXPECT_EQ(call_once().remaining(), 4);
}

TEST_P(Neighbours, FiltersThatWereLeftWithoutPinsAreReplaced) {
    penstock.write_policy(slow_policy(5));
    penstock.start_under(without_tcx);
    penstock.stop();
    lab.server.sh("rm -r " + penstock.pin_path());
    start(penstock, slow_policy(5));
    EXPECT_EQ(call_once().raw, with_rate_headers(response(), rate_headers(5, 4, 3600, 18000)));
    EXPECT_EQ(lab.server.sh("tc filter show dev eth0 ingress").empty(), uses_tcx());
}

TEST_P(Neighbours, TwoInstancesOnDifferentPortsDoNotCompete) {
    const App second_app(lab.server, 81);
    start(penstock, slow_policy(1));
    start(second, "ports = [81]\n" + slow_policy(2));
    penstock.run({"reload"});
    Connection client(lab.client, lab.server.at(81));
    EXPECT_EQ(call_once().limit(), 1);
    EXPECT_EQ(call_once().status, 429);
    EXPECT_EQ(client.get("/").limit(), 2);
    EXPECT_TRUE(status_passes());
    EXPECT_THAT(penstock.log() + second.log(), Not(HasSubstr("moving")));

    penstock.run({"detach"});
    EXPECT_EQ(client.get("/").remaining(), 0);
    second.run({"detach"});
    EXPECT_EQ(filters(), "");
    EXPECT_THAT(lab.server.sh("tc qdisc show"), Not(HasSubstr("clsact")));
}

TEST_P(Neighbours, ASecondInstanceOnTheSamePortIsRefusedUntilTheFirstIsDetached) {
    const std::string reason = "the instance \"default\" already limits port 8080 on eth0";
    start(penstock, slow_policy(5));
    EXPECT_THAT(refusal_of(second, "ports = [81, 8080]\n" + slow_policy(2)), HasSubstr(reason));
    EXPECT_EQ(call_once().remaining(), 4);
    penstock.kill();
    EXPECT_THAT(refusal_of(second, slow_policy(2)), HasSubstr(reason));
    penstock.run({"detach"});
    start(second, slow_policy(2));
    EXPECT_EQ(call_once().remaining(), 1);
}

TEST_P(Neighbours, AReloadCannotTakeAnotherInstancesPort) {
    start(penstock, slow_policy(5));
    start(second, "ports = [81]\n" + slow_policy(2));
    penstock.write_policy("ports = [8080, 81]\n" + slow_policy(9));
    EXPECT_THAT(penstock.command({"reload"}).err, HasSubstr("the instance \"second\" already limits port 81"));
    EXPECT_EQ(call_once().limit(), 5);
}

TEST_P(Neighbours, ASidecarWithItsOwnFileSystemsIsRefusedTooWhateverItsName) {
    const Arguments sidecar{"unshare",
                            "--mount",
                            "sh",
                            "-c",
                            R"(mount -t bpf bpf /sys/fs/bpf && mount -t tmpfs own /run/penstock && exec "$@")",
                            "sh"};
    start(penstock, slow_policy(5));
    EXPECT_THAT(refusal_of(second, slow_policy(2), sidecar), HasSubstr("\"default\""));
    EXPECT_THAT(refusal_of(second, "name = \"default\"\n" + slow_policy(2), sidecar), HasSubstr("\"default\""));
    EXPECT_EQ(call_once().remaining(), 4);
}

INSTANTIATE_TEST_SUITE_P(, Neighbours, testing::Bool(),
                         [](const auto &info) { return info.param ? "tcx" : "filters"; });

} // namespace
} // namespace penstock::lab
