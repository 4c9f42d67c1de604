// Packets that are lost, late, doubled or out of order.
#include <algorithm>
#include <csignal>
#include <filesystem>

#include "penstock/state.h"
#include "tests/wire/network/network_test.h"

namespace penstock::lab {
namespace {

class Loss : public NetworkTest {
protected:
    void SetUp() override { hasten_retransmission(lab); }

    // Of every count + 1 that the server sends, the last gets through.
    void lose_429s(int count) {
        const std::string status_is_429 = "@ih,72,24 0x343239";
        drop_in_router(
            {status_is_429 + " numgen inc mod " + std::to_string(count + 1) + " < " + std::to_string(count) + " drop"});
    }

    void lose_the_first(const std::string &match) { drop_in_router({match + " numgen inc mod 100000 0 drop"}); }

    // Runs `script` in each family, one after the other, with a caller whose scarce requests are refused.
    void for_drained_callers(const std::function<void(Caller &, Path)> &script) {
        on_both_paths([&](Path path) {
            for (std::size_t family = 0; family < targets.size(); family++) {
                Caller caller(*this);
                caller.drain();
                script(caller, path);
                caller.finish();
            }
        });
    }
};

TEST_F(Loss, TenPercentEachWay) {
    start();
    drop_in_router({random_loss(10)});
    mix_on_both_paths(24, 12);
    EXPECT_GT(lab.client.statistic("TcpRetransSegs"), 0u);
    EXPECT_GT(lab.server.statistic("TcpRetransSegs"), 0u);
}

TEST_F(Loss, BetweenPenstockAndTheApp) {
    start();
    drop_in_server({random_loss(3)});
    mix_on_both_paths(12, 25);
}

TEST_F(Loss, WithDelayReorderingAndDuplicates) {
    offloads = Offloads::off;
    start();
    expect_disorder();
    const DelayLine line(lab, {.delay = 5ms, .jitter = 5ms, .loss = 0.03, .duplication = 0.05});
    mix_on_both_paths(16, 20);
    EXPECT_GT(lab.client.statistic("TcpExtTCPOFOQueue"), 0u);
}

TEST_F(Loss, InLargeDownloadsAndUploads) {
    start();
    drop_in_router({random_loss(2)});
    on_both_paths([&](Path path) {
        crowd(*this, 4, [&](Caller &caller) {
            for (int count = 0; count < 3; count++) caller.call(on_path(path, {.size = 500'000, .upload = 200'000}));
        });
    });
}

TEST_F(Loss, OfEitherHalfOfAStamp) {
    start();
    for_drained_callers([&](Caller &caller, Path path) {
        for (const char *half : {"tcp sport 8080 meta length 150-250", "tcp sport 8080 meta length > 1400"}) {
            for (const std::size_t size : {1400, 40'000}) {
                lose_the_first(half);
                caller.call(on_path(path, {.size = size}));
            }
        }
    });
    EXPECT_GT(lab.server.statistic("TcpRetransSegs"), 0u);
}

TEST_F(Loss, OfA429IsRepairedWithNoSecondCharge) {
    start();
    lose_429s(2);
    for_drained_callers([](Caller &caller, Path path) {
        for (const std::size_t padding : {40, 1700}) { // the second arrives whole, yet is resent a segment at a time
            caller.call(on_path(path, {.scarce = true, .padding = padding}));
            caller.call();
        }
    });
    EXPECT_GE(penstock.counters().repeated_replies, 8u);
}

TEST_F(Loss, OfA429WhileTheClientCloses) {
    start();
    lose_429s(1);
    for_drained_callers([](Caller &caller, Path path) {
        caller.send(on_path(path, {.scarce = true}));
        caller.connection().half_close();
        caller.receive();
        caller.expect_end(Ending::closed);
    });
}

TEST_F(Loss, OfA429ThatClosesTheConnection) {
    start();
    lose_429s(1);
    for_drained_callers(
        [](Caller &caller, Path path) { caller.call(on_path(path, {.scarce = true, .style = Style::closing})); });
    EXPECT_TRUE(eventually([&] { return app().connections_open() == 0; }));
}

TEST_F(Loss, OfTheFinThatTheAppIsSentAfterAClosing429) {
    start();
    Caller caller(*this);
    caller.drain();
    drop_in_server({"tcp dport 8080 tcp flags fin numgen inc mod 1000 0 drop"});
    caller.call({.scarce = true, .style = Style::closing});
    EXPECT_TRUE(eventually([&] { return app().connections_open() == 0; }));
    verify();
}

TEST_F(Loss, OfA429WhileTheAppCloses) {
    start();
    for_drained_callers([&](Caller &caller, Path path) {
        drop_in_router({"@ih,72,24 0x343239 counter drop"});
        caller.send(on_path(path, {.scarce = true}));
        // A refusal is counted before its reply is made, so only the router can tell that the reply has left.
        wait_for("the lost 429",
                 [&] { return !lab.router.sh("nft list ruleset | sed -n '/@ih.* packets [1-9]/p'").empty(); });
        app().close_connections();
        drop_in_router({});
        caller.receive();
        caller.expect_end(Ending::closed);
    });
}

TEST_F(Loss, OfA429WithARequestBehindIt) {
    start();
    lose_429s(1);
    for_drained_callers([](Caller &caller, Path path) {
        caller.send(on_path(path, {.scarce = true}));
        caller.send({});
        caller.receive();
        caller.receive();
        caller.call();
    });
}

// The client resends both in one segment, of which the app needs the first part before the rest can be decided.
TEST_F(Loss, OfARequestAtTheAppWithAnotherBehindIt) {
    start();
    for (const std::size_t upload : {0, 1500}) {
        crowd(*this, 1, [&](Caller &caller) {
            caller.call();
            const std::uint64_t timeouts = lab.client.statistic("TcpExtTCPTimeouts");
            drop_in_server({"tcp dport 8080 meta length > 150 drop"});
            caller.send({.upload = upload});
            caller.send({});
            wait_for("a timeout", [&] { return lab.client.statistic("TcpExtTCPTimeouts") > timeouts; });
            drop_in_server({});
            caller.receive();
            caller.receive();
        });
    }
    verify();
}

// With bare acknowledgements lost, the app can learn only from the refused request that its response arrived.
TEST_F(Loss, OfEveryAcknowledgementButThatOnARefusedRequest) {
    start();
    for_drained_callers([&](Caller &caller, Path path) {
        drop_in_router({"tcp dport 8080 meta length < 100 drop"});
        caller.call();
        caller.call(on_path(path, {.scarce = true}));
        EXPECT_TRUE(eventually([&] { return lab.server.sh("ss -Htn | awk '$3 != 0'").empty(); }));
        drop_in_router({});
    });
}

TEST_F(Loss, OfEachPacketOfTheHandshakeAndTheClose) {
    start();
    on_both_paths([&](Path path) {
        for (const char *packet :
             {"tcp dport 8080 tcp flags == ack", "tcp dport 8080 tcp flags fin", "tcp sport 8080 tcp flags fin"}) {
            lose_the_first(packet);
            crowd(*this, 1, [&](Caller &caller) { caller.call(on_path(path, {})); });
        }
    });
    lose_the_first("tcp sport 8080 tcp flags syn");
    crowd(*this, 1, [](Caller &caller) { caller.call(); });
    EXPECT_TRUE(eventually([&] { return penstock.entries("flows") == 0; }));
}

bool is_stopped(const Process &process) {
    const std::string threads = "/proc/" + std::to_string(process.pid()) + "/task";
    return std::ranges::all_of(std::filesystem::directory_iterator(threads), [](const auto &thread) {
        return read_file(thread.path() / "status").find("State:\tT") != std::string::npos;
    });
}

// Held bytes go unacknowledged, so the client sends them again while the daemon is busy.
TEST_F(Loss, OfTimeInTheDaemon) {
    start();
    expect_disorder();
    Caller caller(*this);
    caller.drain();
    for (const bool scarce : {false, true}) {
        const std::uint64_t resent = lab.client.statistic("TcpRetransSegs");
        penstock.daemon().signal(SIGSTOP);
        wait_for("the daemon to stand still", [&] { return is_stopped(penstock.daemon()); });
        caller.send(on_path(Path::daemon, {.scarce = scarce}));
        wait_for("the client to send again", [&] { return lab.client.statistic("TcpRetransSegs") > resent; });
        penstock.daemon().signal(SIGCONT);
        caller.receive();
        caller.mix(10, Path::kernel);
    }
    verify();
}

} // namespace
} // namespace penstock::lab
