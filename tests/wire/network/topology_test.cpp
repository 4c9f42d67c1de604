// Where Penstock is attached, and what the links on the way can carry.
#include "tests/wire/network/network_test.h"

namespace penstock::lab {
namespace {

class Topology : public NetworkTest {
protected:
    // As Docker does it: the app is in a namespace on a bridge, and the host translates its published port.
    void publish_container() {
        const Host &container = lab.add_unlinked_host("container");
        Lab::link(container, lab.server);
        lab.server.sh("ip -batch -", "address flush to_container\nlink add docker0 type bridge\n"
                                     "link set to_container master docker0\nlink set docker0 up\n"
                                     "address add " +
                                         container.ipv4(1) +
                                         "/24 dev docker0\n"
                                         "address add " +
                                         container.ipv6(1) + "/64 dev docker0 nodad\n");
        lab.server.firewall("prerouting",
                            {"iif eth0 tcp dport 8080 dnat ip to " + container.ipv4(),
                             "iif eth0 tcp dport 8080 dnat ip6 to " + container.ipv6()},
                            "nat");
        app_host = &container;
    }

    // Here one connection tracker sees each end's packets before Penstock does, and so both numberings.
    void start_on_loopback() {
        interface = "lo";
        accepts_loopback = true;
        caller_host = &lab.server;
        targets = {{"127.0.0.1"}, {"::1"}, lab.server.at(), lab.server.at6()};
        start();
    }

    void download_on_both_paths() {
        on_both_paths([&](Path path) {
            crowd(*this, 2, [&](Caller &caller) {
                for (const Style style : {Style::plain, Style::chunked, Style::until_close})
                    caller.call(on_path(path, {.size = 3 << 20, .style = style, .upload = 1 << 20}));
            });
        });
    }
};

TEST_F(Topology, OffloadsOn) {
    offloads = Offloads::on;
    start();
    mix_on_both_paths();
    download_on_both_paths();
}

TEST_F(Topology, OffloadsOff) {
    offloads = Offloads::off;
    start();
    mix_on_both_paths();
    download_on_both_paths();
}

TEST_F(Topology, SegmentsMergedOnArrival) {
    offloads = Offloads::off;
    start();
    lab.server.sh("ethtool -K eth0 rx on sg on gro on");
    mix_on_both_paths();
    download_on_both_paths();
}

TEST_F(Topology, LoopbackWithAFirewallThatAcceptsIt) {
    start_on_loopback();
    mix_on_both_paths();
    download_on_both_paths();
}

// Once windows have grown, a full IPv6 packet there is 65,536 bytes: one more than any other device's MTU.
TEST_F(Topology, LoopbacksLargestPacketsAreHeldAndReplayed) {
    start_on_loopback();
    targets = {{"::1"}};
    constexpr std::size_t FULL_SEGMENT = 65'464;
    Shape one_segment = on_path(Path::daemon, {.upload = FULL_SEGMENT});
    one_segment.upload -= compose_request(one_segment, "org0", 1).size() - FULL_SEGMENT;
    crowd(*this, 1, [&](Caller &caller) {
        for (int count = 0; count < 5; count++) caller.call({.upload = 1 << 20});
        caller.call(one_segment);
    });
    verify();
}

TEST_F(Topology, LoopbackWithALiberalTracker) {
    start_on_loopback();
    lab.server.sysctl("net.netfilter.nf_conntrack_tcp_be_liberal", "1");
    accepts_loopback = false;
    drop_in_server({});
    mix_on_both_paths();
}

TEST_F(Topology, ContainerBehindABridgeAndAPublishedPort) {
    publish_container();
    start();
    mix_on_both_paths();
    download_on_both_paths();
}

TEST_F(Topology, ContainerWithOffloadsOffAndLoss) {
    publish_container();
    offloads = Offloads::off;
    start();
    hasten_retransmission(lab);
    drop_in_router({random_loss(3)});
    mix_on_both_paths(8, 25);
}

TEST_F(Topology, Mtu1280) {
    set_mtu(lab, 1280);
    start();
    mix_on_both_paths();
}

TEST_F(Topology, JumboFrames) {
    set_mtu(lab, 9000);
    offloads = Offloads::off;
    start();
    mix_on_both_paths();
}

// The app ignores a "too big" that quotes a sequence number which it never sent.
TEST_F(Topology, PathMtuShrinksInMidConnection) {
    start();
    expect_disorder();
    int mtu = 1500;
    on_both_paths([&](Path path) {
        Caller callers[] = {Caller(*this), Caller(*this)};
        for (Caller &caller : callers)
            for (int count = 0; count < 50; count++) caller.call({.scarce = count % 2 == 0});
        narrow_path(lab, mtu -= 110);
        for (Caller &caller : callers) {
            caller.call(on_path(path, {.size = 40'000}));
            caller.mix(30, path);
            caller.finish();
        }
    });
}

// The app remembers the path's MTU, but a new connection's handshake does not show it.
TEST_F(Topology, StampPushesAResponsePastAPathMtuThatTheAppKnows) {
    start();
    expect_disorder();
    narrow_path(lab, 1280);
    crowd(*this, 2, [](Caller &caller) { caller.call({.size = 40'000}); });
    on_both_paths([&](Path path) {
        crowd(*this, 4, [&](Caller &caller) {
            caller.call(on_path(path, {.size = 1150}));
            caller.mix(10, path);
        });
    });
}

} // namespace
} // namespace penstock::lab
