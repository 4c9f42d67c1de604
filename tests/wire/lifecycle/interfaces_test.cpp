// Interfaces and ports that come and go, and other programs on them.
#include <net/if.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <linux/pkt_cls.h>

#include <array>

#include "penstock/state.h"
#include "tests/wire/lifecycle/lifecycle_test.h"

namespace penstock::lab {
namespace {

const std::string both_interfaces = "interface = [\"eth0\", \"to_side\"]\n";
const std::string penalty = "[penalty]\nafter = \"100/10s\"\nblock = \"1m\"\n";

Descriptor program_returning(bpf_prog_type type, int verdict) {
    const std::array code{bpf_insn{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = verdict},
                          bpf_insn{.code = BPF_JMP | BPF_EXIT}};
    return Descriptor(checked(bpf_prog_load(type, "other", "MIT", code.data(), code.size(), nullptr), "cannot load"));
}

// Gives the server a second interface, `to_side`, with a host of its own behind it.
class Interfaces : public LifecycleTest {
protected:
    Interfaces() { Lab::link(side, lab.server); }

    void add_other_filter(const std::string &direction, int verdict) const {
        const std::string pin = "/sys/fs/bpf/other_" + direction;
        checked(bpf_obj_pin(program_returning(BPF_PROG_TYPE_SCHED_CLS, verdict).get(), pin.c_str()), "cannot pin");
        lab.server.sh("tc qdisc replace dev eth0 clsact; tc filter replace dev eth0 " + direction +
                      " prio 1 handle 1 bpf direct-action pinned " + pin + "; rm " + pin);
    }

    Response call_from_side() const { return call(side, {side.ipv4(1)}, get("/")); }

    const Host &side = lab.add_unlinked_host("side");
};

TEST_F(Interfaces, SeveralShareOneSetOfBuckets) {
    penstock.start(both_interfaces + "[limits.all]\nper = \"global\"\nquota = \"3/h\"\n"
                                     "[[routes]]\nmatch = [\"/**\"]\nlimits = [\"all\"]\n");
    EXPECT_EQ(call_once().remaining(), 2);
    EXPECT_EQ(call_from_side().remaining(), 1);
    EXPECT_EQ(call(side, {side.ipv4(1)}, via_daemon(get("/"))).remaining(), 0);
    EXPECT_EQ(call_once().status, 429);
    EXPECT_EQ(call_from_side().status, 429);
}

TEST_F(Interfaces, OneThatAReloadAddsKeepsItsOpenConnections) {
    penstock.start(slow_policy(5));
    Connection limited = connect(), older(side, {side.ipv4(1)});
    limited.get("/");
    EXPECT_EQ(older.get("/").raw, response());

    penstock.reload(both_interfaces + slow_policy(5));
    EXPECT_EQ(older.get("/").raw, response());
    EXPECT_EQ(call_from_side().remaining(), 4);
    EXPECT_EQ(limited.get("/").remaining(), 3);
}

TEST_F(Interfaces, OneThatAReloadRemovesStaysUntilItsEditedConnectionsClose) {
    penstock.start(both_interfaces + slow_policy(5));
    Connection edited(side, {side.ipv4(1)}), unused(side, {side.ipv4(1)});
    EXPECT_EQ(edited.get("/").remaining(), 4);

    penstock.reload(slow_policy(5));
    Connection newer(side, {side.ipv4(1)});
    EXPECT_EQ(newer.get("/").raw, response());
    EXPECT_EQ(edited.get("/").raw, response());
    penstock.kill();
    penstock.start();
    EXPECT_EQ(edited.get("/").raw, response());

    edited.close();
    EXPECT_TRUE(eventually([&] { return filters("to_side").empty() && penstock.entries("flows") == 0; }));
    EXPECT_EQ(newer.get("/").raw, response());
    EXPECT_EQ(unused.get("/").raw, response());
    EXPECT_EQ(call_once().remaining(), 4);
}

TEST_F(Interfaces, TheDaemonChargesNothingOnAnInterfaceOrPortThatLeft) {
    penstock.start(both_interfaces + slow_policy(5));
    Connection by_side(side, {side.ipv4(1)}), by_eth0 = connect();
    EXPECT_EQ(by_side.get("/").remaining(), 4);
    EXPECT_EQ(by_eth0.get("/").remaining(), 4);

    penstock.reload(slow_policy(5));
    EXPECT_EQ(by_side.call(via_daemon(get("/"))).raw, response());
    EXPECT_EQ(by_eth0.call(via_daemon(get("/"))).remaining(), 3);

    penstock.reload("ports = [81]\n" + slow_policy(5));
    EXPECT_EQ(by_eth0.call(via_daemon(get("/"))).raw, response());
    EXPECT_EQ(penstock.status_number("/requests/allowed"), 3);
}

TEST_F(Interfaces, APortThatLeavesAndReturnsBreaksNoConnection) {
    const App second_app(lab.server, 81);
    penstock.start(slow_policy(9));
    Connection edited = connect(), older(lab.client, lab.server.at(81));
    edited.get("/");

    penstock.reload("ports = [81]\n" + slow_policy(9));
    Connection between = connect();
    for (Connection *client : {&edited, &older, &between}) EXPECT_EQ(client->get("/").raw, response());
    EXPECT_EQ(call_once(lab.server.at(81)).remaining(), 7);

    penstock.reload(slow_policy(9));
    EXPECT_EQ(edited.get("/").remaining(), 6);
    for (Connection *client : {&older, &between}) EXPECT_EQ(client->get("/").raw, response());
    EXPECT_TRUE(eventually([&] { return penstock.settings().ports[81] == shared::PORT_IGNORED; }));
}

TEST_F(Interfaces, AReloadThatNamesAMissingOneChangesNothing) {
    penstock.start(slow_policy(5));
    penstock.write_policy("interface = \"eth7\"\n" + slow_policy(9));
    EXPECT_THAT(penstock.command({"reload"}).err, HasSubstr("eth7"));
    EXPECT_EQ(call_once().limit(), 5);
}

TEST_F(Interfaces, OneThatDisappearsIsAttachedAgainWhenItReturns) {
    penstock.start(both_interfaces + slow_policy(5) + penalty);
    EXPECT_EQ(call_from_side().remaining(), 4);
    lab.server.sh("ip link delete to_side");
    EXPECT_TRUE(eventually([&] { return penstock.command({"status"}).out.find("has gone") != std::string::npos; }));
    penstock.run({"reload"});
    EXPECT_EQ(call_once().remaining(), 4);

    Lab::link(side, lab.server);
    EXPECT_TRUE(eventually([&] { return lab.server.sh("ip link show to_side").find("xdp") != std::string::npos; }));
    EXPECT_EQ(call_from_side().remaining(), 3);
    EXPECT_EQ(penstock.command({"status"}).status, 0);
}

TEST_F(Interfaces, FiltersThatSomebodyRemovesComeBack) {
    penstock.start(slow_policy(5));
    lab.server.sh("tc qdisc delete dev eth0 clsact");
    EXPECT_TRUE(eventually([&] { return call_once().limit() == 5; }));
}

TEST_F(Interfaces, AnotherTcProgramStillRunsAndOutlastsDetach) {
    add_other_filter("ingress", TC_ACT_OK); // which would hide every packet from a program after it
    add_other_filter("egress", TC_ACT_OK);
    penstock.start(slow_policy(5));
    Connection client = connect();
    EXPECT_EQ(client.get("/").remaining(), 4);

    add_other_filter("ingress", TC_ACT_SHOT);
    client.send(get("/"));
    EXPECT_TRUE(client.silent_for(100ms));
    add_other_filter("ingress", TC_ACT_OK);
    EXPECT_EQ(client.read_response().remaining(), 3);

    penstock.run({"detach"});
    EXPECT_THAT(filters(), Not(HasSubstr("wire_")));
    EXPECT_THAT(filters(), HasSubstr("other_ingress"));
    EXPECT_THAT(filters(), HasSubstr("other_egress"));
}

TEST_F(Interfaces, AFilterOfAnotherKindKeepsTheFirstPriority) {
    lab.server.sh("tc qdisc add dev eth0 clsact; "
                  "tc filter add dev eth0 ingress prio 1 protocol ip u32 match ip dport 9 0xffff flowid 1:1");
    const std::string before = filters();
    penstock.start(slow_policy(5));
    EXPECT_EQ(call_once().remaining(), 4);
    penstock.run({"detach"});
    EXPECT_EQ(filters(), before);
}

TEST_F(Interfaces, TwoInstancesShareOne) {
    const App second_app(lab.server, 81);
    Penstock second(lab.server, "second");
    penstock.start(slow_policy(1));
    second.start("ports = [81]\n" + slow_policy(2));
    Connection client(lab.client, lab.server.at(81));
    EXPECT_EQ(call_once().limit(), 1);
    EXPECT_EQ(call_once().status, 429);
    EXPECT_EQ(client.get("/").limit(), 2);

    penstock.run({"detach"});
    EXPECT_EQ(client.get("/").remaining(), 0);
    second.run({"detach"});
    EXPECT_THAT(lab.server.sh("tc qdisc show"), Not(HasSubstr("clsact")));
}

TEST_F(Interfaces, XdpIsThereOnlyWhileThereIsAPenalty) {
    penstock.start(slow_policy(5));
    EXPECT_FALSE(has_xdp());
    penstock.reload(slow_policy(5) + penalty);
    EXPECT_TRUE(has_xdp());
    penstock.kill();
    EXPECT_TRUE(has_xdp());
    penstock.start();
    EXPECT_TRUE(has_xdp());
    penstock.reload(slow_policy(5));
    EXPECT_FALSE(has_xdp());
}

TEST_F(Interfaces, XdpRunsInADriverThatHasItExceptAVeth) {
    if (lab.server.run({"ip", "tuntap", "add", "tap0", "mode", "tap"}).status != 0) GTEST_SKIP() << "no tun driver";
    lab.server.sh("ip link add bridge0 type bridge");
    penstock.start("interface = [\"eth0\", \"tap0\", \"bridge0\"]\n" + slow_policy(5) + penalty);
    EXPECT_THAT(lab.server.sh("ip link show tap0"), HasSubstr(" xdp "));
    EXPECT_THAT(lab.server.sh("ip link show bridge0"), HasSubstr(" xdpgeneric "));
    EXPECT_THAT(lab.server.sh("ip link show eth0"), HasSubstr(" xdpgeneric "));
}

TEST_F(Interfaces, AnotherXdpProgramIsNeverReplaced) {
    const Descriptor other = program_returning(BPF_PROG_TYPE_XDP, XDP_PASS);
    checked(bpf_xdp_attach(if_nametoindex("eth0"), other.get(), XDP_FLAGS_SKB_MODE, nullptr), "cannot attach");
    const std::string before = lab.server.sh("ip link show eth0");
    penstock.start(slow_policy(5) + penalty);
    EXPECT_THAT(penstock.run({"status"}), HasSubstr("another XDP program"));
    EXPECT_EQ(call_once().remaining(), 4);
    penstock.run({"detach"});
    EXPECT_EQ(lab.server.sh("ip link show eth0"), before);
}

} // namespace
} // namespace penstock::lab
