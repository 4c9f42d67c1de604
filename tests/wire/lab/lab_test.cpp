// The lab itself, with no Penstock in the way.
#include <filesystem>

#include "tests/support/servers.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {
namespace {

using LabTest = WireTest;

TEST_F(LabTest, CarriesBothFamiliesFromTheClientsOwnAddress) {
    for (const Endpoint &to : {lab.server.at(), lab.server.at6()}) {
        Connection client(lab.client, to);
        EXPECT_EQ(client.get("/").raw, response());
        EXPECT_EQ(app.requests().back().peer, client.local());
    }
    EXPECT_EQ(app.received(), get("/") + get("/"));
    EXPECT_EQ(lab.client.statistic("TcpRetransSegs"), 0u);
}

TEST_F(LabTest, ReadsEveryFramingAndTellsACloseFromAReset) {
    const std::string chunked =
        response_head(200, {"Transfer-Encoding: chunked"}) + chunk("a") + chunk("bc") + chunk("");
    app.answer(chunked);
    Connection client = connect();
    client.send_in_pieces(get("/"), {1, 9});
    const Response first = client.read_response();
    EXPECT_EQ(first.raw, chunked);
    EXPECT_EQ(first.body, "abc");

    app.answer(response_head(200) + "to the end");
    EXPECT_EQ(client.get("/", {"Connection: close"}).body, "to the end");

    app.on_request([](const Request &, Connection &connection) { connection.reset(); });
    client = connect();
    client.send(get("/"));
    EXPECT_EQ(client.ending(), Ending::reset);
}

TEST_F(LabTest, RunsRealServersOnFurtherHosts) {
    const Host &other = lab.add_host("other");
    const Process nginx = start_nginx(other), redis = start_redis(other);
    EXPECT_EQ(lab.client.curl({other.at6().url("/")}).out, "ok");
    EXPECT_EQ(lab.server.sh("redis-cli -h " + other.ipv4() + " ping"), "PONG\n");

    other.firewall("input", {"tcp dport 8080 reject with tcp reset"});
    EXPECT_THROW(Connection(lab.client, other.at()), std::system_error);
}

TEST(Sandbox, LeavesNoFileOrProcessBehind) {
    const std::string marker = "lab-test-" + std::to_string(getpid());
    {
        const Lab lab;
        lab.server.sh("mkdir /var/lib/" + marker + " /sys/fs/bpf/" + marker + " /run/" + marker);
        lab.server.sh("setsid -f sh -c 'sleep 100; :' " + marker);
        EXPECT_TRUE(std::filesystem::exists("/var/lib/" + marker));
        // A process that is in the middle of an exec has no command line.
        EXPECT_TRUE(eventually([&] { return Process({"pgrep", "-f", marker}).finish().status == 0; }));
    }
    for (const char *folder : {"/var/lib/", "/sys/fs/bpf/", "/run/"})
        EXPECT_FALSE(std::filesystem::exists(folder + marker));
    EXPECT_EQ(Process({"pgrep", "-f", marker}).finish().status, 1);
}

} // namespace
} // namespace penstock::lab
