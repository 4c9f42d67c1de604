// A start on maps that another build of the programs pinned, with the same layout of flows and buckets.
#include <bpf/bpf.h>

#include "daemon/datapath/kernel.h"
#include "daemon/policy/compile.h"
#include "tests/wire/lifecycle/lifecycle_test.h"

namespace penstock::lab {
namespace {

const std::string policy = R"(max_connections = 16
[identity]
registered = true
[limits.calls]
per = "org"
capacity = 5
refill = "1/h"
[limits.battery]
per = "{device}"
min_battery = 20
[[routes]]
match = ["/calls"]
limits = ["calls"]
[[routes]]
match = ["/devices/{device}"]
limits = ["battery"]
[orgs.acme]
limits.calls = { capacity = 9, refill = "1/h" }
)";

class UpgradeInPlace : public LifecycleTest {
protected:
    UpgradeInPlace() {
        penstock.start(policy);
        penstock.run({"token", "add", "--org", "acme"}, "acmes-token");
        penstock.run({"battery", "set", "flat", "5"});
    }

    // The attached programs keep the maps that they have, but the next daemon finds pins that it could not use.
    void pretend_that_another_build_ran() {
        penstock.settings().build += 2;
        for (const std::string name : {"policies", "special_params", "tokens", "unknown_tokens", "low_batteries"}) {
            const std::string pin = "/sys/fs/bpf/penstock/default/" + name;
            const Descriptor other(checked(bpf_map_create(BPF_MAP_TYPE_HASH, "other", 3, 7, 1, nullptr), "no map"));
            ASSERT_TRUE(std::filesystem::remove(pin));
            checked(bpf_obj_pin(other.get(), pin.c_str()), "cannot pin");
        }
    }

    static Response call_as_acme(Connection &client) {
        return client.call(get("/calls", {"Authorization: Bearer acmes-token"}));
    }
};

TEST_F(UpgradeInPlace, ReplacesThePolicyAndCachesAndKeepsConnectionsAndBalances) {
    Connection client = connect();
    EXPECT_EQ(call_as_acme(client).remaining(), 8);
    penstock.kill();
    pretend_that_another_build_ran();
    penstock.start();
    EXPECT_EQ(call_as_acme(client).remaining(), 7);
    EXPECT_EQ(client.get("/devices/flat").status, 429);

    // The new maps are pinned, so a plain restart keeps what is in them.
    penstock.kill();
    penstock.start();
    penstock.kill();
    EXPECT_EQ(call_as_acme(client).remaining(), 6);
}

TEST_F(UpgradeInPlace, TheOldProgramsKeepTheirPolicyUntilTheyAreReplaced) {
    Connection client = connect();
    EXPECT_EQ(call_as_acme(client).remaining(), 8);
    penstock.kill();
    pretend_that_another_build_ran();

    Kernel next({.name = "default"});
    const Policy larger = parse_policy("interface = 'eth0'\nports = [8080]\n" + slow_policy(100));
    next.active_policy.publish(larger, compile(larger));
    EXPECT_EQ(call_as_acme(client).remaining(), 7);
}

TEST_F(UpgradeInPlace, ThatFailsWhileAttachingLeavesLimitingOn) {
    Connection client = connect();
    EXPECT_EQ(client.get("/calls").remaining(), 4);
    penstock.kill();
    pretend_that_another_build_ran();

    const App second_app(lab.server, 8081);
    std::vector<Connection> too_many;
    while (too_many.size() < 20) too_many.emplace_back(lab.client, lab.server.at(8081));
    penstock.write_policy("ports = [8080, 8081]\n" + policy);
    EXPECT_THAT(penstock.run_daemon().err, HasSubstr("raise max_connections"));
    EXPECT_EQ(client.get("/calls").remaining(), 3);
}

} // namespace
} // namespace penstock::lab
