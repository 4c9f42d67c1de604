// Direct server return: requests come through a director, and responses go straight to the router.
#include "tests/wire/accounting/accounting_test.h"

namespace penstock::lab {
namespace {

class DirectReturn : public AccountingTest {
protected:
    // `next_hop` is the server's address on the director's link to it, `to_app`.
    void expect_replies_through_router(const std::string &next_hop, const std::string &interfaces) {
        const Endpoint service{"198.18.200.1"};
        lab.server.sh("ip address add " + service.address + "/32 dev lo");
        lab.router.sh("ip route add " + service.address + " via " + director.ipv4());
        director.sh("ip route add " + service.address + " via " + next_hop);
        director.sysctl("net.ipv4.ip_forward", "1");
        director.firewall("forward", {"iifname to_app drop"});
        for (const Host *host : {&lab.router, &lab.server, &director})
            host->sh("for filter in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$filter; done");
        penstock.freeze_clock();
        penstock.start("interface = " + interfaces + "\n" + bucket_policy(2));

        Connection client(lab.client, service);
        EXPECT_EQ(client.get("/").raw, with_rate_headers(response(), rate_headers(2, 1, 1, 2)));
        EXPECT_EQ(client.call(via_daemon(get("/"))).raw, with_rate_headers(response(), rate_headers(2, 0, 2, 2)));
        EXPECT_EQ(client.call(via_daemon(get("/"))).status, 429);
        EXPECT_EQ(call(lab.client, service, get("/")).status, 429);
        EXPECT_EQ(call(lab.client, service, get("/", {"Connection: close"})).status, 429);
    }

    Host &director = lab.add_host("director");
};

TEST_F(DirectReturn, OnOneLink) {
    lab.router.sh("ip link add to_app link to_server netns director type macvlan mode bridge");
    director.sh("ip address add " + lab.server.ipv4(3) + "/24 dev to_app; ip link set to_app up");
    expect_replies_through_router(lab.server.ipv4(), "'eth0'");
}

TEST_F(DirectReturn, OnALinkOfItsOwn) {
    director.sh("ip link add to_app index 200 type veth peer name eth1 netns server;"
                "ip address add 198.18.201.1/24 dev to_app; ip link set to_app up");
    lab.server.sh("ip address add 198.18.201.2/24 dev eth1; ip link set eth1 up");
    expect_replies_through_router("198.18.201.2", "['eth0', 'eth1']");
}

} // namespace
} // namespace penstock::lab
