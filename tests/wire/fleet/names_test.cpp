// The policy gives Redis by name, and DNS may never answer.
#include <netinet/in.h>
#include <poll.h>
#include <sys/mount.h>

#include "tests/support/files.h"
#include "tests/wire/fleet/four_hosts.h"

namespace penstock::lab {
namespace {

class Names : public FleetTest {
protected:
    // A lookup takes 150 s to fail, far longer than the lab waits for a start, a reload or a stop.
    void SetUp() override {
        const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(53)};
        checked(bind(silent_dns.get(), reinterpret_cast<const sockaddr *>(&address), sizeof address), "cannot bind");
        replace_in_lab("resolv.conf", "nameserver " + lab.server.ipv4() + "\noptions timeout:30 attempts:5\n");
        replace_in_lab("hosts", lab.router.ipv4() + " known.test\n" + lab.server.ipv4() + " known.test\n");
    }

    static void replace_in_lab(const std::string &name, const std::string &text) {
        checked(mount(scratch_file(name, text).c_str(), ("/etc/" + name).c_str(), nullptr, MS_BIND, nullptr),
                "cannot replace " + name);
    }

    std::string policy_naming(const std::string &host) {
        redis_url = "redis://" + host;
        return policy(bucket(10));
    }

    const Descriptor silent_dns = lab.server.socket(AF_INET, SOCK_DGRAM);
};

TEST_F(Names, ASilentDnsServerHoldsUpNoStartReloadOrStop) {
    setenv("PENSTOCK_REDIS_WAIT_MS", "70", true);
    penstock(0).start(policy_naming("first.test"));
    pollfd query{.fd = silent_dns.get(), .events = POLLIN};
    wait_for("a query", [&] { return poll(&query, 1, 0) == 1; });
    penstock(0).daemon().wait_for_output("DNS has not answered");
    EXPECT_EQ(offer(0, 20), 10);
    EXPECT_EQ(remaining(0), 0);

    penstock(0).reload(policy_naming("second.test"));
    EXPECT_EQ(penstock(0).stop(), 0);
}

TEST_F(Names, EachAddressOfANameIsTried) {
    replace_in_lab("host.conf", "multi on\n");
    start(policy_naming("known.test"), 2);
    EXPECT_EQ(offer(0, 4), 4);
    EXPECT_EQ(remaining(1), 6);
    penstock(0).run({"limit", "set", "calls", "--capacity", "20", "--refill", "1/h"});
    EXPECT_TRUE(eventually([&] { return call(1).limit() == 20; }));
}

} // namespace
} // namespace penstock::lab
