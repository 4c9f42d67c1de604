// Our replies are the same bytes from either path, and a refused request never reaches the app.
#include "tests/wire/http/both_paths.h"

namespace penstock::lab {
namespace {

using Refusals = BothPaths;
RUN_ON_BOTH_PATHS(Refusals);

std::string with_line(std::string reply, const std::string &lines) {
    return reply.insert(reply.find("\r\n\r\n") + 2, lines);
}

TEST_P(Refusals, LeaveTheConnectionUsable) {
    Connection client = drained();
    for (const std::string &refused :
         {get("/"), request("POST", "/", {}, get("/")), request("POST", "/", {}, noise(1 << 20)),
          request("POST", "/", {chunked}) + chunk(get("/")) + chunk(noise(5 << 20)) + chunk("")}) {
        EXPECT_EQ(client.call(on_path(refused)).raw, the_429);
    }
    penstock.advance(1s);
    EXPECT_EQ(client.get("/").raw, with_rate_headers(response(), last_rate_headers));
    EXPECT_EQ(app.received(), get("/") + get("/"));
}

TEST_P(Refusals, AreDated) {
    Connection client = drained();
    penstock.set_wall_clock(std::chrono::sys_seconds(784111777s));
    EXPECT_EQ(client.call(on_path(get("/"))).header("Date"), "Sun, 06 Nov 1994 08:49:37 GMT");
    EXPECT_EQ(client.call("nonsense\r\n").header("Date"), "Sun, 06 Nov 1994 08:49:37 GMT");
}

TEST_P(Refusals, OfHeadHaveNoBody) {
    Connection client = drained();
    client.send(on_path(request("HEAD", "/")));
    EXPECT_EQ(client.read_response("HEAD").raw, the_429.substr(0, the_429.find('{')));
    EXPECT_EQ(client.get("/").raw, the_429);
}

TEST_P(Refusals, CloseWhenAskedTo) {
    drained();
    for (const std::string &last : {get("/", {"Connection: close"}), std::string("GET / HTTP/1.0\r\n\r\n")}) {
        Connection client = connect();
        client.send(on_path(last));
        EXPECT_EQ(client.read_to_close(), with_line(the_429, "Connection: close\r\n"));
    }
    EXPECT_TRUE(eventually([&] { return app.connections_open() == 0; }));
}

TEST_P(Refusals, KeepAnHttp10ConnectionAliveWhenAskedTo) {
    Connection client = drained();
    for (int i = 0; i < 2; i++) {
        EXPECT_EQ(client.call(on_path("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")).raw,
                  with_line(the_429, "Connection: keep-alive\r\n"));
    }
}

TEST_P(Refusals, ReachAClientThatHasHalfClosed) {
    Connection client = drained();
    client.send(on_path(get("/")));
    client.half_close();
    EXPECT_EQ(client.read_to_close(), the_429);
}

TEST_P(Refusals, AnswerAnExpectationAtOnceAndClose) {
    Connection client = drained();
    EXPECT_EQ(client.call(on_path(request("PUT", "/", {"Expect: 100-continue", "Content-Length: 36"}))).raw,
              with_line(the_429, "Connection: close\r\n"));
    penstock.advance(1s);
    client.send(get("/") + get("/"));
    EXPECT_EQ(client.ending(), Ending::closed);
    EXPECT_EQ(app.received(), get("/"));
}

TEST_P(Refusals, ReachAClientThatSends50MegabytesBeforeReading) {
    Connection client = drained();
    client.send(on_path(request("POST", "/", {}, noise(50'000'000))));
    EXPECT_EQ(client.read_to_close(), with_line(the_429, "Connection: close\r\n"));
    EXPECT_EQ(app.received(), get("/"));
}

TEST_P(Refusals, DoNotDiscardWithoutEnd) {
    Connection client = drained();
    client.send(on_path(request("POST", "/", {"Content-Length: 9999999999"})));
    const std::string megabyte(1'000'000, 'x');
    EXPECT_THROW(for (int i = 0; i < 200; i++) client.send(megabyte), ConnectionEnded);
}

TEST_P(Refusals, TakeTheirPlaceInAPipeline) {
    start("[[routes]]\nmatch = [\"/free\"]\nlimits = []\n" + bucket_policy(1));
    const std::string limited = on_path(get("/")), free = on_path(request("POST", "/free", {}, "body"));
    Connection client = connect();
    client.send(limited + limited + free + limited + free);
    client.half_close();
    EXPECT_EQ(client.read_to_close(),
              with_rate_headers(response(), last_rate_headers) + the_429 + response() + the_429 + response());
    EXPECT_EQ(app.received(), limited + free + free);
}

TEST_P(Refusals, DoNotDependOnWhereTheHeadIsCut) {
    Connection client = drained();
    const std::string head = on_path(get("/"));
    for (std::size_t cut : {std::size_t{1}, std::size_t{4}, std::size_t{15}, head.size() - 3, head.size() - 1}) {
        client.send_in_pieces(head, {cut});
        EXPECT_EQ(client.read_response().raw, the_429);
        penstock.advance(1s);
        client.send_in_pieces(head, {cut});
        EXPECT_EQ(client.read_response().raw, with_rate_headers(response(), last_rate_headers));
        EXPECT_EQ(app.requests().back().raw, head);
    }
}

TEST_P(Refusals, CanBeReadByThePagesThatThePolicyNames) {
    Connection client = drained("[response]\ncors_origins = [\"https://app.example.com\"]\n");
    EXPECT_EQ(client.call(on_path(get("/", {"Origin: https://other.example.com"}))).raw, the_429);
    EXPECT_EQ(client.call(on_path(get("/", {"Origin: https://app.example.com"}))).raw,
              with_line(the_429, "Access-Control-Allow-Origin: https://app.example.com\r\n"
                                 "Access-Control-Allow-Credentials: true\r\nVary: Origin\r\n"
                                 "Access-Control-Expose-Headers: Retry-After, X-RateLimit-Limit, "
                                 "X-RateLimit-Remaining, X-RateLimit-Reset, X-RateLimit-Policy\r\n"));
}

TEST_P(Refusals, NeverMeetAPreflight) {
    start(bucket_policy(40));
    const std::string origin = "Origin: https://app.example.com";
    const std::string preflight = on_path(request("OPTIONS", "/", {origin, "Access-Control-Request-Method: GET"}));
    Connection client = connect();
    for (int i = 0; i < 40; i++) {
        ASSERT_EQ(client.call(preflight).raw, response());
        ASSERT_EQ(client.call(on_path(get("/", {origin}))).status, 200);
    }
    EXPECT_EQ(client.call(preflight).raw, response());
    EXPECT_EQ(client.call(on_path(request("OPTIONS", "/", {origin}))).status, 429);
}

TEST_P(Refusals, MeetEverySpellingOfAPath) {
    start("limits.embed = { per = \"address\", capacity = 1, refill = \"1/s\" }\n"
          "routes = [{ match = [\"PUT /v1/embed\"], limits = [\"embed\"] }]\n");
    Connection client = connect();
    ASSERT_EQ(client.call(request("PUT", "/v1/embed")).status, 200);
    for (const char *target :
         {"/v1//embed", "/v1/./embed", "/v1/%65mbed", "/V1/Embed/", "/v1/x/../embed", "/v1%2Fembed", "/v1;a/embed;b",
          "/v1/embed?a#b", "//x/v1/embed", "/\\x/v1/embed", "///x/v1/embed", "/v1/embed\xa0", "/a#/../v1/embed",
          "http://api.example.com/v1/embed"}) {
        EXPECT_EQ(client.call(on_path(request("PUT", target))).raw, the_429) << target;
    }
    EXPECT_EQ(client.call(on_path(request("POST", "/v1/embed?_method=PUT"))).raw, the_429);
    EXPECT_EQ(client.call(on_path(request("POST", "/v1/embed", {"X-HTTP-Method-Override: PUT"}))).raw, the_429);
    EXPECT_EQ(app.request_count(), 1U);
}

TEST_P(Refusals, StopOnOpenConnectionsInObserveMode) {
    Connection client = drained();
    for (int i = 0; i < 4; i++) ASSERT_EQ(client.call(on_path(get("/"))).raw, the_429);
    penstock.run({"mode", "observe"});
    for (int i = 0; i < 4; i++) EXPECT_EQ(client.call(on_path(get("/"))).raw, response());
}

TEST_P(Refusals, MeetAMethodThatNoListHas) {
    start(bucket_policy(1));
    Connection client = connect();
    EXPECT_EQ(client.call(on_path(request("QUERY", "/", {}, "a"))).raw,
              with_rate_headers(response(), last_rate_headers));
    EXPECT_EQ(client.call(on_path(request("QUERY", "/", {}, "a"))).raw, the_429);
}

} // namespace
} // namespace penstock::lab
