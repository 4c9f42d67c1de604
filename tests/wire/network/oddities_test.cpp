// Packets that no ordinary TCP sends must be no way round a limit, and must not harm the connection.
#include <bpf/bpf.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "daemon/datapath/map.h"
#include "penstock/state.h"
#include "tests/support/conditions.h"
#include "tests/support/wire_test.h"
#include "tests/wire/network/forger.h"

namespace penstock::lab {
namespace {

class Oddities : public WireTest {
protected:
    void SetUp() override {
        set_offloads(lab, Offloads::off);
        penstock.freeze_clock();
        penstock.start(bucket_policy(2));
    }

    // An open connection whose numbers are already being translated, with one token left.
    Connection used_connection(const Endpoint &to) {
        Connection connection(lab.client, to);
        EXPECT_EQ(connection.get("/first").status, 200);
        return connection;
    }

    shared::flow_tracking only_flow() const {
        const Descriptor pin(checked(bpf_obj_get(penstock.pin_path("flows").c_str()), "cannot open the flows"));
        shared::flow_tracking tracking{};
        Map<shared::flow_key, shared::flow>(pin.get()).for_each(
            [&](const auto &, const shared::flow &flow) { tracking = flow.record.tracking; });
        return tracking;
    }

    // The client's real TCP would object to answers to bytes that it never sent.
    void deafen_client() { lab.client.firewall("input", {"tcp sport 8080 drop"}); }

    void expect_dropped(const Forger &forger, const Segment &segment) {
        const std::uint64_t before = penstock.counters().rejected[shared::REJECTED_FRAGMENT];
        forger.send(segment);
        EXPECT_TRUE(eventually([&] { return penstock.counters().rejected[shared::REJECTED_FRAGMENT] > before; }));
    }

    // Nothing forged has reached the app or cost a token, and the connection is still limited.
    void expect_unharmed(Connection &connection) {
        EXPECT_EQ(connection.get("/second").raw, with_rate_headers(response(), rate_headers(2, 0, 2, 2)));
        EXPECT_EQ(connection.get("/third").status, 429);
        EXPECT_EQ(app.received(), get("/first") + get("/second"));
    }

    void expect_app_to_receive(const std::string &bytes) {
        EXPECT_TRUE(eventually([&] { return app.received().size() >= bytes.size(); }));
        EXPECT_EQ(app.received(), bytes);
    }

    const Segment small{.payload = get("/forged")};
    const Segment over_the_mtu{.payload = get("/forged", {"X-Padding: " + std::string(2000, 'p')})};
};

TEST_F(Oddities, FragmentsAndIpOptionsAreDropped) {
    Connection client = used_connection(lab.server.at());
    const Forger forger(lab.client, client);
    set_option(forger.socket(), IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
    expect_dropped(forger, over_the_mtu);

    const char options[] = {IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_END};
    ASSERT_EQ(setsockopt(forger.socket(), IPPROTO_IP, IP_OPTIONS, options, sizeof options), 0);
    expect_dropped(forger, small);
    expect_unharmed(client);
}

TEST_F(Oddities, Ipv6FragmentsAndExtensionHeadersAreDropped) {
    Connection client = used_connection(lab.server.at6());
    const Forger forger(lab.client, client);
    expect_dropped(forger, over_the_mtu);

    const char only_padding[] = {0, 0, 1, 4, 0, 0, 0, 0};
    for (const int header : {IPV6_DSTOPTS, IPV6_HOPOPTS}) {
        ASSERT_EQ(setsockopt(forger.socket(), IPPROTO_IPV6, header, only_padding, sizeof only_padding), 0);
        expect_dropped(forger, small);
    }
    expect_unharmed(client);
}

TEST_F(Oddities, OtherPortsKeepTheirIpOptions) {
    const App other(lab.server, 9090);
    Connection client(lab.client, lab.server.at(9090));
    const char options[] = {IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_END};
    ASSERT_EQ(setsockopt(client.socket(), IPPROTO_IP, IP_OPTIONS, options, sizeof options), 0);
    EXPECT_EQ(client.get("/").raw, response());
    EXPECT_EQ(penstock.counters().rejected[shared::REJECTED_FRAGMENT], 0u);
}

TEST_F(Oddities, AHeadThatTheAppMissedCanBeReplacedOnlyByItself) {
    const Connection client = used_connection(lab.server.at());
    const Forger forger(lab.client, client);
    deafen_client();
    lab.server.firewall("input", {"tcp dport 8080 counter drop"});
    forger.send({.payload = get("/honest")});
    wait_for("the charge", [&] { return penstock.totals().allowed == 2; });
    lab.server.firewall("input", {});

    forger.send({.payload = get("/forged")});
    forger.send({.offset = 5, .payload = "forged"});
    EXPECT_TRUE(eventually([&] { return only_flow().mismatches == 2; }));
    forger.send({.payload = get("/honest")});
    expect_app_to_receive(get("/first") + get("/honest"));
    EXPECT_EQ(penstock.totals().allowed, 2u);
}

TEST_F(Oddities, AHeadThatKeepsChangingEndsItsConnection) {
    const Connection client = used_connection(lab.server.at());
    const Forger forger(lab.client, client);
    deafen_client();
    lab.server.firewall("input", {"tcp dport 8080 drop"});
    forger.send({.payload = get("/honest")});
    wait_for("the charge", [&] { return penstock.totals().allowed == 2; });
    for (int attempt = 0; attempt < 10; attempt++) forger.send({.payload = get("/forged")});
    EXPECT_TRUE(eventually([&] { return penstock.entries("flows") == 0; }));
    EXPECT_EQ(penstock.status_number("/rejected/altered_resend"), 1);
    EXPECT_EQ(penstock.status_number("/requests/rejected"), 1);
}

TEST_F(Oddities, ARequestSentAheadOfItsTurnIsStillDecided) {
    const Connection client = used_connection(lab.server.at());
    const Forger forger(lab.client, client);
    deafen_client();
    const std::string second = get("/second");
    forger.send({.offset = static_cast<std::uint32_t>(second.size()), .payload = get("/third")});
    forger.send({.payload = second});
    EXPECT_TRUE(eventually([&] { return penstock.totals().refused == 1; }));
    expect_app_to_receive(get("/first") + second);
}

// The app's TCP would take the urgent byte out of the stream, and so read another path than we did.
TEST_F(Oddities, AnUrgentByteStaysInTheRequest) {
    const Connection client = used_connection(lab.server.at());
    const Forger forger(lab.client, client);
    deafen_client();
    forger.send({.payload = get("/urgent"), .flags = TH_PUSH | TH_ACK | TH_URG, .urgent_at = 7});
    expect_app_to_receive(get("/first") + get("/urgent"));
}

TEST_F(Oddities, ADamagedRequestIsNotCharged) {
    Connection client = used_connection(lab.server.at());
    Forger(lab.client, client).send({.payload = get("/forged"), .has_wrong_checksum = true});
    expect_unharmed(client);
}

TEST_F(Oddities, BlindResetsSynsAndDataChangeNothing) {
    Connection client = used_connection(lab.server.at());
    const Forger forger(lab.client, client);
    for (const std::uint32_t offset : {1000u, 1u << 30, -5000u}) {
        forger.send({.offset = offset, .flags = TH_RST});
        forger.send({.offset = offset, .flags = TH_SYN});
    }
    forger.send({.offset = 1u << 30, .payload = get("/forged")});
    forger.send({.offset = 1u << 30, .flags = TH_FIN | TH_ACK});
    expect_unharmed(client);
}

TEST_F(Oddities, AConnectionWithNoEntryIsResetAndNotLetThrough) {
    Connection client = used_connection(lab.server.at());
    lab.server.sh("key=$(bpftool -j map getnext pinned " + penstock.pin_path("flows") + " | grep -o '0x..');" +
                  "bpftool map delete pinned " + penstock.pin_path("flows") + " key $key");
    client.send(get("/second"));
    EXPECT_EQ(client.ending(), Ending::reset);
    EXPECT_EQ(app.received(), get("/first"));
    EXPECT_GT(penstock.counters().rejected[shared::REJECTED_UNKNOWN_CONNECTION], 0u);
}

TEST_F(Oddities, NothingIsInsertedOnceAResponsesFramingIsLost) {
    const std::string head = response_head(200, {"Transfer-Encoding: chunked"}), rest = "not a size\r\n" + response();
    app.on_request([&](const Request &, Connection &connection) {
        connection.send_in_pieces(head + rest, {head.size()});
        connection.close();
    });
    Connection client = connect();
    client.send(get("/"));
    EXPECT_EQ(client.read_to_close(), with_rate_headers(head, rate_headers(2, 1, 1, 2)) + rest);
    EXPECT_EQ(penstock.counters().framing_lost, 1u);
}

} // namespace
} // namespace penstock::lab
