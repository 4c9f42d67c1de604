// What becomes of traffic on a limited port that is not a well-formed HTTP/1 request.
#include "tests/wire/http/both_paths.h"

namespace penstock::lab {
namespace {

using namespace std::string_literals;
using OtherTraffic = WireTest;

const std::string http2_preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

void expect_last_response(Connection &client, int status) {
    const Response last = client.read_response();
    EXPECT_EQ(last.status, status);
    EXPECT_EQ(last.header("Connection"), "close");
    EXPECT_EQ(client.ending(), Ending::closed);
}

void expect_echo(Connection &client, App &app, const std::string &bytes) {
    for (int i = 0; i < 3; i++) {
        client.send(bytes);
        EXPECT_TRUE(client.read(bytes.size()) == bytes);
    }
    EXPECT_TRUE(app.received() == bytes + bytes + bytes);
}

App::Script echo(std::size_t size) {
    return [size](Connection &peer) {
        for (;;) peer.send(peer.read(size));
    };
}

TEST_F(OtherTraffic, AnAmbiguousRequestGetsA400AfterEarlierResponses) {
    penstock.start("identity = { registered = true, token_query = \"auth\" }\n" + bucket_policy(100));
    std::string passed;
    for (const std::string &bad : {request("POST", "/", {"Content-Length: 1", "Content-Length: 2"}) + "ab",
                                   request("POST", "/", {"Content-Length: 5", chunked}) + chunk(""),
                                   get("/", {"Authorization: Bearer a", "Authorization: Bearer b"}),
                                   get("/?auth=a", {"Authorization: Bearer b"}), get("/", {"Folded: a", " b"}),
                                   get("/", {"Spaced : a"}), get("/", {"Host: other"}), get("/", {"Lone: a\rb"}),
                                   "GET / HTTP/1.1\r\n\r\n"s, "GET / HTTP/1.1\nHost: a\n\n"s, "nonsense\r\n"s}) {
        SCOPED_TRACE(bad);
        Connection alone = connect();
        alone.send(bad);
        expect_last_response(alone, 400);

        Connection pipelined = connect();
        EXPECT_EQ(pipelined.call(get("/") + bad + get("/")).status, 200);
        expect_last_response(pipelined, 400);
        passed += get("/");
    }
    EXPECT_EQ(app.received(), passed);
}

TEST_F(OtherTraffic, AFaultInsideABodyResetsBothEnds) {
    penstock.start(bucket_policy(100));
    const std::string good_part = request("POST", "/", {chunked}) + chunk("abc");
    Connection client = connect();
    client.send(good_part);
    wait_for("the first chunk", [&] { return app.received() == good_part; });
    client.send("zz\r\n" + get("/"));
    EXPECT_EQ(client.ending(), Ending::reset);
    EXPECT_TRUE(eventually([&] { return app.connections_open() == 0; }));
    EXPECT_EQ(app.received(), good_part);
}

TEST_F(OtherTraffic, AHeadOver64KibGetsA431) {
    penstock.start(bucket_policy(100));
    const std::size_t room = 65536 - get("/", {"A: "}).size();
    const std::string largest = get("/", {"A: " + std::string(room, 'a')});
    Connection client = connect();
    EXPECT_EQ(client.call(largest).status, 200);
    client.send(get("/", {"A: " + std::string(room + 1, 'a')}));
    expect_last_response(client, 431);
    EXPECT_TRUE(app.received() == largest);
}

TEST_F(OtherTraffic, AnUnfinishedHeadGetsA408ButAnIdleConnectionDoesNot) {
    penstock.freeze_clock();
    penstock.start(bucket_policy(100));
    Connection unused = connect(), idle = connect(), silent = connect(), trickling = connect();
    ASSERT_EQ(idle.call(via_daemon(get("/"))).status, 200);
    silent.send("GET / HTTP/1.1\r\nHost: a");
    trickling.send("GET /");
    int seconds = 0;
    for (; trickling.silent_for(20ms) && seconds < 1000; seconds++) {
        trickling.send("a");
        penstock.advance(1s);
    }
    EXPECT_GE(seconds, 30);
    expect_last_response(trickling, 408);
    penstock.advance(1h);
    expect_last_response(silent, 408);
    EXPECT_EQ(idle.get("/").status, 200);
    EXPECT_EQ(unused.get("/").status, 200);
}

TEST_F(OtherTraffic, Http2IsToldToUseHttp1) {
    penstock.start(bucket_policy(100));
    const Outcome outcome = lab.client.curl({"--verbose", "--http2-prior-knowledge", lab.server.at().url("/")});
    EXPECT_NE(outcome.err.find("GOAWAY, error=13"), std::string::npos) << outcome;

    Connection client = connect();
    client.send(http2_preface);
    EXPECT_EQ(client.read_to_close(), "\0\0\0\4\0\0\0\0\0"s + "\0\0\x14\7\0\0\0\0\0\0\0\0\0\0\0\0\x0duse HTTP/1.1"s);
    EXPECT_EQ(app.received().find("PRI"), std::string::npos);
}

TEST_F(OtherTraffic, AnOfferOfHttp2IsWithheld) {
    penstock.start(bucket_policy(100));
    const Outcome outcome = lab.client.curl({"--include", "--http2", lab.server.at().url("/")});
    EXPECT_EQ(outcome.out, stamped(response(), stamp_after(1)));
    EXPECT_FALSE(app.requests().at(0).has("Upgrade"));
}

TEST_F(OtherTraffic, AnOfferOfHttp2IsKeptIfThePolicySaysSo) {
    penstock.start("http2 = \"pass\"\n" + bucket_policy(1));
    const Headers upgrade = {"Connection: Upgrade", "Upgrade: h2c"};
    app.on_request([=](const Request &request, Connection &peer) {
        peer.send(response_head(request.has("Upgrade") ? 101 : 400, upgrade));
        echo(http2_preface.size())(peer);
    });
    Connection client = connect();
    client.send(get("/", upgrade));
    ASSERT_EQ(client.read_response_head().status, 101);
    client.send(http2_preface);
    EXPECT_EQ(client.read(http2_preface.size()), http2_preface);
    EXPECT_EQ(penstock.totals().unmetered, 1U);
}

TEST_F(OtherTraffic, Http2PassesUnmeteredIfThePolicySaysSo) {
    penstock.start("http2 = \"pass\"\n" + bucket_policy(1));
    const std::string bytes = http2_preface + noise(10'000);
    app.on_connection(echo(bytes.size()));
    Connection client = connect();
    expect_echo(client, app, bytes);
    EXPECT_EQ(penstock.totals().unmetered, 1U);
}

TEST_F(OtherTraffic, TlsPassesUntouchedAndIsReported) {
    penstock.start(bucket_policy(1));
    const std::string bytes = "\x16\x03\x01\x02\x00\x01"s + noise(10'000);
    app.on_connection(echo(bytes.size()));
    Connection client = connect();
    expect_echo(client, app, bytes);
    EXPECT_EQ(penstock.totals().unmetered, 1U);
    EXPECT_NE(penstock.run({"status"}).find("TLS"), std::string::npos);
    EXPECT_TRUE(eventually([&] { return penstock.log().find("TLS") != std::string::npos; }));
}

} // namespace
} // namespace penstock::lab
