// Whose bucket a request draws on when it comes through a proxy.
#include "tests/wire/http/both_paths.h"

namespace penstock::lab {
namespace {

using namespace std::string_literals;

class Proxies : public BothPaths {
protected:
    std::string trusting_the_client() const {
        return "trusted_proxies = [\"" + lab.client.ipv4() + "\", \"10.0.0.0/8\"]\n";
    }

    int status_for(const std::vector<std::string> &forwarded_for) {
        Headers headers;
        for (const std::string &value : forwarded_for) headers.push_back("X-Forwarded-For: " + value);
        return connect().call(on_path(get("/", headers))).status;
    }
};
RUN_ON_BOTH_PATHS(Proxies);

TEST_P(Proxies, NameTheRightmostAddressThatIsNotTrusted) {
    start(trusting_the_client() + bucket_policy(1));
    EXPECT_EQ(status_for({"198.51.100.1, 192.0.2.7"}), 200);
    EXPECT_EQ(status_for({"198.51.100.2, 192.0.2.7"}), 429);
    EXPECT_EQ(status_for({"198.51.100.3", "192.0.2.7"}), 429);
    EXPECT_EQ(status_for({"198.51.100.4, 192.0.2.7", "10.0.0.1"}), 429);
    EXPECT_EQ(status_for({"192.0.2.7:4711"}), 429);
    EXPECT_EQ(status_for({"192.0.2.8"}), 200);
    EXPECT_NE(penstock.run({"buckets", "--key", "192.0.2.7"}).find("192.0.2.7"), std::string::npos);
}

TEST_P(Proxies, NameIpv6ClientsByTheirNetwork) {
    start(trusting_the_client() + bucket_policy(1));
    EXPECT_EQ(status_for({"2001:db8::1"}), 200);
    EXPECT_EQ(status_for({"2001:db8::2"}), 429);
    EXPECT_EQ(status_for({"[2001:db8::3]:4711"}), 429);
    EXPECT_EQ(status_for({"::ffff:192.0.2.1"}), 200);
    EXPECT_EQ(status_for({"::ffff:192.0.2.2"}), 200);
    EXPECT_EQ(status_for({"192.0.2.2"}), 429);
}

TEST_P(Proxies, NameTranslatedClientsByTheirIpv4Address) {
    start(trusting_the_client() + bucket_policy(1));
    for (const auto &[ipv6, ipv4] : {std::pair("64:ff9b::c000:201", "192.0.2.1"),
                                     {"64:ff9b::192.0.2.2", "192.0.2.2"},
                                     {"64:ff9b:1:fffe::c000:203", "192.0.2.3"},
                                     {"2001:0:4136:e378:8000:63bf:3fff:fdd2", "192.0.2.45"}}) {
        EXPECT_EQ(status_for({ipv6}), 200) << ipv6;
        EXPECT_EQ(status_for({ipv4}), 429) << ipv6;
        EXPECT_NE(penstock.run({"buckets", "--key", ipv6}).find(ipv4), std::string::npos);
    }
}

TEST_P(Proxies, ThatAreNotTrustedAreNotBelieved) {
    start(bucket_policy(1));
    EXPECT_EQ(status_for({"192.0.2.7"}), 200);
    EXPECT_EQ(status_for({"192.0.2.8"}), 429);
    EXPECT_EQ(connect().call("PROXY TCP4 192.0.2.9 192.0.2.1 4711 80\r\n" + on_path(get("/"))).status, 400);
    EXPECT_EQ(app.request_count(), 1U);
}

TEST_P(Proxies, NameTheOrganisation) {
    start(trusting_the_client() + "identity.org_header = \"X-Org\"\n"
                                  "limits.calls = { per = \"org\", capacity = 1, refill = \"1/s\" }\n"
                                  "routes = [{ match = [\"/**\"], limits = [\"calls\"] }]\n");
    Connection client = connect();
    for (const std::string &org : {"acme"s, std::string(200, 'a') + "1", std::string(200, 'a') + "2"}) {
        EXPECT_EQ(client.call(on_path(get("/", {"X-Org: " + org}))).status, 200);
        EXPECT_EQ(client.get("/", {"x-org: " + org}).raw, the_429);
    }
}

TEST_P(Proxies, MaySpeakTheProxyProtocol) {
    start(trusting_the_client() + bucket_policy(3));
    const std::string version_1 = "PROXY TCP4 192.0.2.7 192.0.2.1 4711 80\r\n";
    const std::string version_2 =
        "\r\n\r\n\0\r\nQUIT\n\x21\x11\x00\x0c\xc0\x00\x02\x08\xc0\x00\x02\x01\x12\x67\x00\x50"s;
    for (const std::string &header : {version_1, version_2}) {
        app.on_connection([header](Connection &peer) {
            EXPECT_EQ(peer.read(header.size()), header);
            while (peer.read_request()) peer.send(response());
        });
        Connection client = connect();
        client.send(header);
        for (int remaining : {2, 1, 0}) EXPECT_EQ(client.call(on_path(get("/"))).remaining(), remaining);
    }
    EXPECT_EQ(status_for({"192.0.2.7"}), 429);
    EXPECT_EQ(status_for({"192.0.2.8"}), 429);
}

} // namespace
} // namespace penstock::lab
