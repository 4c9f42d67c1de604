// Where [penalty] drops packets: at XDP in a driver that has it, and otherwise at TC.
#include <bpf/libbpf.h>
#include <linux/if_link.h>

#include "daemon/datapath/map.h"
#include "penstock/state.h"
#include "tests/wire/lifecycle/lifecycle_test.h"
#include "tests/wire/lifecycle/other_program.h"

namespace penstock::lab {
namespace {

const std::string strict_penalty = slow_policy(1) + "[penalty]\nafter = \"1/1m\"\nblock = \"1h\"\n";

class Penalty : public LifecycleTest {
protected:
    bool add_tap() const { return lab.server.run({"ip", "tuntap", "add", "tap0", "mode", "tap"}).status == 0; }

    void earn_a_block(const Endpoint &server) {
        Connection offender(lab.client, server);
        EXPECT_EQ(offender.get("/").status, 200);
        EXPECT_EQ(offender.get("/").status, 429);
        offender.send(get("/"));
        wait_for("the block", [&] { return penstock.entries("blocks") == 1; });
    }

    bool is_blocked(const Endpoint &server) const {
        return lab.client.curl({"--connect-timeout", "0.3", server.url("/")}).err.find("(28)") != std::string::npos;
    }

    uint64_t dropped_packets() const {
        const Descriptor blocks(checked(bpf_obj_get(penstock.pin_path("blocks").c_str()), "cannot open the blocks"));
        uint64_t sum = 0;
        Map<shared::address, shared::block>(blocks.get()).for_each([&](const auto &, const shared::block &block) {
            sum += block.dropped_packets;
        });
        return sum;
    }
};

TEST_F(Penalty, BlocksAtTcWithOrWithoutTheDaemonUntilThePolicyDropsIt) {
    penstock.start(strict_penalty);
    EXPECT_FALSE(has_xdp());
    earn_a_block(lab.server.at6());
    EXPECT_TRUE(is_blocked(lab.server.at6()));
    EXPECT_GE(dropped_packets(), 1U);
    EXPECT_EQ(call_once().status, 200);
    penstock.kill();
    EXPECT_TRUE(is_blocked(lab.server.at6()));

    penstock.start(slow_policy(1));
    EXPECT_FALSE(penstock.settings().blocks_in_tc);
    EXPECT_EQ(call_once(lab.server.at6()).status, 429);
}

TEST_F(Penalty, BlocksBesideAnotherXdpProgramAndLeavesItThere) {
    const Descriptor other = program_returning(BPF_PROG_TYPE_XDP, XDP_PASS);
    checked(bpf_xdp_attach(if_nametoindex("eth0"), other.get(), XDP_FLAGS_SKB_MODE, nullptr), "cannot attach");
    const std::string before = lab.server.sh("ip link show eth0");
    penstock.start(strict_penalty);
    earn_a_block(lab.server.at());
    EXPECT_TRUE(is_blocked(lab.server.at()));
    penstock.run({"detach", "--wait", "0"});
    EXPECT_EQ(lab.server.sh("ip link show eth0"), before);
}

TEST_F(Penalty, XdpIsNeverGenericAndNeverOnAVeth) {
    if (!add_tap()) GTEST_SKIP() << "no tun driver";
    lab.server.sh("ip link add bridge0 type bridge");
    penstock.start("interface = [\"eth0\", \"tap0\", \"bridge0\"]\n" + slow_policy(5) + penalty);
    EXPECT_THAT(lab.server.sh("ip link show tap0"), HasSubstr(" xdp "));
    EXPECT_FALSE(has_xdp("bridge0"));
    EXPECT_FALSE(has_xdp("eth0"));
    EXPECT_TRUE(has_offload(*find_interface("bridge0"), "rx-gro"));
    EXPECT_FALSE(has_offload(*find_interface("bridge0"), "rx-lro"));
}

TEST_F(Penalty, XdpIsThereOnlyWhileThereIsAPenalty) {
    if (!add_tap()) GTEST_SKIP() << "no tun driver";
    const std::string policy = "interface = \"tap0\"\n" + slow_policy(5);
    penstock.start(policy);
    EXPECT_FALSE(has_xdp("tap0"));
    penstock.reload(policy + penalty);
    EXPECT_TRUE(has_xdp("tap0"));
    EXPECT_FALSE(penstock.settings().blocks_in_tc);
    penstock.kill();
    EXPECT_TRUE(has_xdp("tap0"));
    penstock.start();
    EXPECT_TRUE(has_xdp("tap0"));
    penstock.reload(policy);
    EXPECT_FALSE(has_xdp("tap0"));
    penstock.reload(policy + penalty);
    penstock.run({"detach"});
    EXPECT_FALSE(has_xdp("tap0"));
}

} // namespace
} // namespace penstock::lab
