// penstockd's start, reload and stop, its socket, and what `status` says.
#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "daemon/control/protocol.h"
#include "tests/wire/control/fixture.h"

namespace penstock::lab {
namespace {

class DaemonTest : public ControlTest {
protected:
    void expect_no_start(const std::string &policy, const std::string &cause) {
        penstock.write_policy(policy);
        const Outcome outcome = penstock.run_daemon();
        EXPECT_EQ(outcome.status, 1);
        EXPECT_TRUE(holds(outcome.err, cause));
        EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
    }

    // As the user nobody, with a copy of the command, since the build folder may be private.
    Outcome status_with_group(const std::string &group) {
        const std::string copy = "/run/penstock-copy";
        std::filesystem::copy_file(built("penstock"), copy, std::filesystem::copy_options::skip_existing);
        std::filesystem::permissions(copy, std::filesystem::perms(0755));
        return lab.server.run({"setpriv", "--reuid=nobody", "--regid=" + group, "--clear-groups", copy, "status"});
    }
};

TEST_F(DaemonTest, UsageHelpAndVersion) {
    for (const char *program : {"penstock", "penstockd"}) {
        EXPECT_TRUE(holds(lab.server.run({built(program), "--version"}).out, std::string(program) + " 0."));
        EXPECT_EQ(lab.server.run({built(program), "--help"}).status, 0);
        EXPECT_EQ(lab.server.run({built(program), "--nonsense"}).status, 2);
        EXPECT_EQ(lab.server.run({built(program), "nonsense"}).status, 2);
    }
    EXPECT_TRUE(holds(penstock.run({"limit", "set", "--help"}), "--refill"));
    expect_failure(2, {}, "Usage");
    expect_failure(2, {"limit"}, "subcommand");
    expect_failure(2, {"reset", "calls"}, "KEY");
    expect_failure(2, {"mode", "off"}, "observe or enforce");
    expect_failure(2, {"unblock", "somebody"}, "not an address");
    expect_failure(1, {"status"}, "not running");
}

TEST_F(DaemonTest, APolicyThatCannotWorkLeavesNothingBehind) {
    expect_no_start("prots = 1\n" + org_policy(), ".toml:");
    expect_no_start("interface = \"absent0\"\n" + org_policy(), "absent0");
    expect_no_start("control_group = \"absent\"\n" + org_policy(), "groupadd");
    EXPECT_FALSE(std::filesystem::exists(database_path));
    EXPECT_FALSE(std::filesystem::exists(penstock.pin_path()));
    EXPECT_FALSE(std::filesystem::exists(socket_path("default")));
}

TEST_F(DaemonTest, AStartThatFailsLeavesTheRunningLimitsAlone) {
    penstock.start(org_policy(slow_bucket(10)));
    expect_no_start(org_policy(slow_bucket(20)), "running");
    EXPECT_EQ(penstock.command({"status"}).status, 0);
    penstock.stop();
    penstock.start(org_policy(slow_bucket(10)));
    call_as("acme", 3);
    penstock.kill();

    std::filesystem::remove(database_path + "-wal");
    const std::string nonsense = noise(20'000);
    write_file(database_path, nonsense);
    expect_no_start(org_policy(slow_bucket(20)), "is damaged");
    EXPECT_TRUE(read_file(database_path) == nonsense);
    const Response response = call_as("acme");
    EXPECT_EQ(response.limit(), 10);
    EXPECT_EQ(response.remaining(), 6);
}

TEST_F(DaemonTest, TheServiceManagerHearsOfReadinessOnceLimitingIsInForce) {
    const sockaddr_un address = socket_address(scratch_path("notify"));
    const Descriptor manager = lab.server.socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK);
    checked(::bind(manager.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)), "bind");
    const auto hears = [&](const std::string &state) {
        return eventually([&] {
            char message[256] = {};
            return ::recv(manager.get(), message, sizeof(message) - 1, 0) > 0 && holds(message, state);
        });
    };
    penstock.write_policy(org_policy());
    Process daemon = lab.server.start(
        {"env", "NOTIFY_SOCKET=" + scratch_path("notify"), built("penstockd"), "--config", penstock.policy_path()});
    ASSERT_TRUE(hears("READY=1"));
    EXPECT_EQ(call_as("acme").limit(), 100);

    penstock.write_policy(org_policy(slow_bucket(7)));
    daemon.signal(SIGHUP);
    ASSERT_TRUE(hears("RELOADING=1") && hears("READY=1"));
    EXPECT_EQ(call_as("acme").limit(), 7);

    daemon.signal(SIGINT);
    EXPECT_TRUE(hears("STOPPING=1"));
    EXPECT_EQ(daemon.finish().status, 0);
}

TEST_F(DaemonTest, ABadReloadChangesNothing) {
    penstock.start(org_policy(slow_bucket(10)));
    const std::pair<std::string, std::string> faults[] = {{"prots = 1", "prots"},
                                                          {"interface = \"absent0\"", "absent0"},
                                                          {"control_group = \"absent\"", "groupadd"},
                                                          {"state_dir = \"elsewhere\"", "restart"},
                                                          {"name = \"other\"", "restart"}};
    for (const auto &[line, cause] : faults) {
        penstock.write_policy(line + "\n" + org_policy(slow_bucket(20)));
        expect_failure(1, {"reload"}, cause);
        EXPECT_EQ(call_as("acme").limit(), 10);
    }
    penstock.write_policy("from_signal = 1\n");
    penstock.daemon().signal(SIGHUP);
    penstock.daemon().wait_for_output("from_signal");
    EXPECT_EQ(call_as("acme").remaining(), 4);
}

TEST_F(DaemonTest, AStopChargesNothingAndTheNextStartCarriesOn) {
    penstock.start(org_policy(slow_bucket(10)));
    Connection client = connect();
    const std::string request = get("/", {"X-Org: acme"});
    EXPECT_EQ(client.call(request).remaining(), 9);
    EXPECT_EQ(penstock.stop(), 0);
    expect_failure(1, {"status"}, "not running, but its programs are still attached");
    EXPECT_EQ(client.call(request).raw, response());

    penstock.start();
    EXPECT_EQ(client.call(request).remaining(), 8);
    EXPECT_EQ(penstock.status_number("/requests/allowed"), 2);
    EXPECT_EQ(penstock.status_number("/requests/unmetered"), 1);
}

TEST_F(DaemonTest, OnlyTheControlGroupMayUseTheSocket) {
    penstock.start(org_policy());
    EXPECT_TRUE(holds(status_with_group("root").err, "permission denied"));
    penstock.reload("control_group = \"users\"\n" + org_policy());
    EXPECT_EQ(status_with_group("users").status, 0);
    EXPECT_TRUE(holds(status_with_group("nogroup").err, "control_group"));
    penstock.reload(org_policy());
    EXPECT_EQ(status_with_group("users").status, 1);
}

TEST_F(DaemonTest, InstancesAreChosenByName) {
    Penstock second(lab.server, "second");
    penstock.start(org_policy());
    second.start("ports = [8081]\n" + org_policy());
    second.run({"mode", "observe"});
    EXPECT_EQ(second.status().at("mode"), "observe");
    EXPECT_EQ(penstock.status().at("mode"), "enforce");
    EXPECT_TRUE(holds(lab.server.run({built("penstock"), "status", "--name", "second"}).out, "second"));
}

TEST_F(DaemonTest, StatusCountsByResultDeciderAndPort) {
    penstock.start("ports = [8080, 8081]\n" + org_policy(slow_bucket(2)));
    call_as("acme", 3);
    connect().call(via_daemon(get("/", {"X-Org: globex"})));

    const json status = penstock.status();
    EXPECT_EQ(status.at("requests"),
              (json{{"allowed", 3}, {"refused", 1}, {"flagged", 0}, {"dropped", 0}, {"unmetered", 0}}));
    EXPECT_EQ(status.at("decided"), (json{{"kernel", 3}, {"daemon", 1}}));
    EXPECT_EQ(penstock.status_number("/interfaces/0/ports/0/requests"), 4);
    ASSERT_EQ(status.at("warnings").size(), 1U) << warnings();
    EXPECT_TRUE(holds(warnings(), "no requests have been seen on eth0 port 8081"));

    const std::string text = penstock.run({"status"});
    for (const char *part : {"3 allowed, 1 refused", "eth0       8080  yes       4", "warning: no requests"}) {
        EXPECT_TRUE(holds(text, part));
    }
}

TEST_F(DaemonTest, StatusExplainsWhatIsGoingUnlimited) {
    Connection older = connect();
    older.get("/");
    penstock.start(org_policy());
    EXPECT_EQ(older.get("/").raw, response());
    EXPECT_EQ(penstock.status_number("/connections/unlimited"), 1);
    EXPECT_TRUE(holds(warnings(), "1 connection opened before Penstock attached"));

    const std::string client_hello("\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00", 10);
    app.on_connection([&](Connection &connection) { connection.send(connection.read(client_hello.size())); });
    for (int i = 0; i < 2; i++) {
        Connection secure = connect();
        secure.send(client_hello);
        EXPECT_EQ(secure.read(client_hello.size()), client_hello);
        penstock.daemon().wait_for_output("port 8080 carries TLS");
    }
    EXPECT_TRUE(holds(warnings(), "cannot be limited; attach behind whatever ends TLS"));
    penstock.stop();
    EXPECT_EQ(penstock.log().find("carries TLS"), penstock.log().rfind("carries TLS"));
}

TEST_F(DaemonTest, StatusFailsWhileTheInterfaceIsAway) {
    penstock.start(org_policy());
    lab.server.sh("ip link delete eth0");
    ASSERT_TRUE(eventually([&] { return penstock.command({"status"}).status == 1; }));
    EXPECT_TRUE(holds(penstock.command({"status"}).out, "NOT attached"));
}

TEST_F(DaemonTest, ABlockShowsInStatusAndCanBeLifted) {
    penstock.start(bucket_policy(1) + "[penalty]\nafter = \"2/10s\"\nblock = \"1h\"\n");
    Connection client = connect();
    for (int i = 0; i < 3; i++) client.get("/");
    client.send(get("/"));
    ASSERT_TRUE(eventually([&] { return penstock.status_number("/blocked") == 1; }));
    EXPECT_TRUE(holds(penstock.run({"status"}), lab.client.ipv4()));
    client.reset();

    EXPECT_TRUE(holds(penstock.run({"unblock", lab.client.ipv4()}), "no longer blocked"));
    EXPECT_EQ(connect().get("/").status, 429);
    EXPECT_EQ(penstock.status().at("blocks"), json::array());
    EXPECT_TRUE(holds(penstock.run({"unblock", "2001:db8::/64"}), "was not blocked"));
}

} // namespace
} // namespace penstock::lab
