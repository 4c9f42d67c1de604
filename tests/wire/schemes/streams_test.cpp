// Concurrent streams, whose slots never leak.
#include "tests/wire/schemes/fixture.h"

namespace penstock::lab {
namespace {

const std::string two_streams = "[limits.streams]\nper = \"global\"\nconcurrent = 2\n" +
                                route("GET /**", R"("streams")", "accept = \"text/event-stream\"");
const std::string subscription = get("/", {"Accept: text/event-stream"});
const std::string stream_head = response_head(200, {"Content-Type: text/event-stream", "Transfer-Encoding: chunked"});

// A stream begins, and then stays open and silent.
void serve_streams(const Request &asked, Connection &connection) {
    connection.send(asked.has("Accept") && asked.target == "/" ? stream_head + chunk("event: open\n\n") : response());
}

class Streams : public OnBothPaths {
protected:
    Streams() {
        app.on_request(serve_streams);
        start(two_streams);
    }

    std::optional<Connection> try_to_open() {
        Connection client = connect();
        send(client, subscription);
        if (client.read_response_head().status != 200) return std::nullopt;
        EXPECT_EQ(client.read_chunk(), "event: open\n\n");
        return client;
    }

    Connection open_when_possible() {
        std::optional<Connection> stream;
        wait_for("a free slot", [&] { return (stream = try_to_open()).has_value(); });
        return std::move(*stream);
    }
};

TEST_P(Streams, OnlySoManyAreOpenAtOnce) {
    const auto first = try_to_open(), second = try_to_open();
    ASSERT_TRUE(first && second);
    penstock.advance(24h);
    const Response refused = call(subscription);
    EXPECT_EQ(refused.status, 429);
    EXPECT_EQ(refused.retry_after(), 1);
    EXPECT_EQ(call(get("/")).raw, response());
}

TEST_P(Streams, ASlotComesBackOnceHoweverItsStreamEnds) {
    EXPECT_EQ(passes_of(5, get("/ends", {"Accept: text/event-stream"})), 5);
    for (int round = 0; round < 3; round++) {
        Connection closed = open_when_possible(), reset = open_when_possible();
        EXPECT_FALSE(try_to_open());
        closed.close();
        reset.reset();
    }
}

TEST_P(Streams, AnAppThatOnlyWritesLearnsThatItsClientHasClosed) {
    app.on_request([](const Request &, Connection &connection) {
        connection.send(stream_head + chunk("event: open\n\n"));
        wait_for("the reset, which throws", [&] {
            connection.send(chunk("event: put\n\n"));
            return false;
        });
    });
    for (int round = 0; round < 3; round++) open_when_possible().close();
    EXPECT_TRUE(eventually([&] { return app.connections_open() == 1; })); // the fixture's own
}

RUN_ON_BOTH_PATHS(Streams);

using SilentStreams = WireTest;

TEST_F(SilentStreams, GiveTheirSlotsBackAcrossARestart) {
    app.on_request(serve_streams);
    penstock.start(two_streams);
    std::vector<Connection> streams;
    Connection next = connect();
    const auto opens = [&] {
        next.send(subscription);
        const Response head = next.read_response_head();
        if (head.status == 429) next.read(head.number("Content-Length"));
        if (head.status == 200) streams.push_back(std::exchange(next, connect()));
        return head.status == 200;
    };
    ASSERT_TRUE(opens() && opens());
    const std::string silenced = std::to_string(streams[1].local().port);
    lab.client.firewall("output", {"tcp sport " + silenced + " drop"});
    penstock.kill();
    streams[0].reset();
    penstock.start();

    EXPECT_TRUE(eventually(opens));
    EXPECT_TRUE(eventually(opens, 3 * patience()));
    EXPECT_FALSE(opens());
}

} // namespace
} // namespace penstock::lab
