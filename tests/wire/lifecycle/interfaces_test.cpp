// Interfaces and ports that come and go.
#include "penstock/state.h"
#include "tests/wire/lifecycle/lifecycle_test.h"

namespace penstock::lab {
namespace {

const std::string both_interfaces = "interface = [\"eth0\", \"to_side\"]\n";

// Gives the server a second interface, `to_side`, with a host of its own behind it.
class Interfaces : public LifecycleTest {
protected:
    Interfaces() { Lab::link(side, lab.server); }

    Response call_from_side() const { return call(side, {side.ipv4(1)}, get("/")); }

    const Host &side = lab.add_unlinked_host("side");
};

TEST_F(Interfaces, SeveralShareOneSetOfBuckets) {
    penstock.start(both_interfaces + "[limits.all]\nper = \"global\"\nquota = \"3/h\"\n"
                                     "[[routes]]\nmatch = [\"/**\"]\nlimits = [\"all\"]\n");
    EXPECT_EQ(call_once().remaining(), 2);
    EXPECT_EQ(call_from_side().remaining(), 1);
    EXPECT_EQ(call(side, {side.ipv4(1)}, via_daemon(get("/"))).remaining(), 0);
    EXPECT_EQ(call_once().status, 429);
    EXPECT_EQ(call_from_side().status, 429);
}

TEST_F(Interfaces, OneThatAReloadAddsKeepsItsOpenConnections) {
    penstock.start(slow_policy(5));
    Connection limited = connect(), older(side, {side.ipv4(1)});
    limited.get("/");
    EXPECT_EQ(older.get("/").raw, response());

    penstock.reload(both_interfaces + slow_policy(5));
    EXPECT_EQ(older.get("/").raw, response());
    EXPECT_EQ(call_from_side().remaining(), 4);
    EXPECT_EQ(limited.get("/").remaining(), 3);
}

TEST_F(Interfaces, OneThatAReloadRemovesStaysUntilItsEditedConnectionsClose) {
    penstock.start(both_interfaces + slow_policy(5));
    Connection edited(side, {side.ipv4(1)}), unused(side, {side.ipv4(1)});
    EXPECT_EQ(edited.get("/").remaining(), 4);

    penstock.reload(slow_policy(5));
    Connection newer(side, {side.ipv4(1)});
    EXPECT_EQ(newer.get("/").raw, response());
    EXPECT_EQ(edited.get("/").raw, response());
    penstock.kill();
    penstock.start();
    EXPECT_EQ(edited.get("/").raw, response());

    edited.close();
    EXPECT_TRUE(eventually([&] { return filters("to_side").empty() && penstock.entries("flows") == 0; }));
    EXPECT_EQ(newer.get("/").raw, response());
    EXPECT_EQ(unused.get("/").raw, response());
    EXPECT_EQ(call_once().remaining(), 4);
}

TEST_F(Interfaces, TheDaemonChargesNothingOnAnInterfaceOrPortThatLeft) {
    penstock.start(both_interfaces + slow_policy(5));
    Connection by_side(side, {side.ipv4(1)}), by_eth0 = connect();
    EXPECT_EQ(by_side.get("/").remaining(), 4);
    EXPECT_EQ(by_eth0.get("/").remaining(), 4);

    penstock.reload(slow_policy(5));
    EXPECT_EQ(by_side.call(via_daemon(get("/"))).raw, response());
    EXPECT_EQ(by_eth0.call(via_daemon(get("/"))).remaining(), 3);

    penstock.reload("ports = [81]\n" + slow_policy(5));
    EXPECT_EQ(by_eth0.call(via_daemon(get("/"))).raw, response());
    EXPECT_EQ(penstock.status_number("/requests/allowed"), 3);
}

TEST_F(Interfaces, APortThatLeavesAndReturnsBreaksNoConnection) {
    const App second_app(lab.server, 81);
    penstock.start(slow_policy(9));
    Connection edited = connect(), older(lab.client, lab.server.at(81));
    edited.get("/");

    penstock.reload("ports = [81]\n" + slow_policy(9));
    Connection between = connect();
    for (Connection *client : {&edited, &older, &between}) EXPECT_EQ(client->get("/").raw, response());
    EXPECT_EQ(call_once(lab.server.at(81)).remaining(), 7);

    penstock.reload(slow_policy(9));
    EXPECT_EQ(edited.get("/").remaining(), 6);
    for (Connection *client : {&older, &between}) EXPECT_EQ(client->get("/").raw, response());
    EXPECT_TRUE(eventually([&] { return penstock.settings().ports[81] == shared::PORT_IGNORED; }));
}

TEST_F(Interfaces, AReloadThatNamesAMissingOneChangesNothing) {
    penstock.start(slow_policy(5));
    penstock.write_policy("interface = \"eth7\"\n" + slow_policy(9));
    EXPECT_THAT(penstock.command({"reload"}).err, HasSubstr("eth7"));
    EXPECT_EQ(call_once().limit(), 5);
}

TEST_F(Interfaces, OneThatDisappearsIsAttachedAgainWhenItReturns) {
    penstock.start(both_interfaces + slow_policy(5) + penalty);
    EXPECT_EQ(call_from_side().remaining(), 4);
    lab.server.sh("ip link delete to_side");
    EXPECT_TRUE(eventually([&] { return penstock.command({"status"}).out.find("has gone") != std::string::npos; }));
    penstock.run({"reload"});
    EXPECT_EQ(call_once().remaining(), 4);

    Lab::link(side, lab.server);
    EXPECT_TRUE(eventually([&] { return penstock.command({"status"}).out.find("has gone") == std::string::npos; }));
    EXPECT_TRUE(eventually([&] { return penstock.command({"status"}).status == 0; }));
    EXPECT_EQ(call_from_side().remaining(), 3);
}

TEST_F(Interfaces, OneThatMovesToAnotherNamespaceLosesThePrograms) {
    penstock.start(both_interfaces + slow_policy(5));
    const unsigned index = if_nametoindex("to_side");
    lab.server.sh("ip link set to_side netns side");
    side.inside([&] { EXPECT_TRUE(eventually([&] { return list_tcx_programs(index, Direction::ingress).empty(); })); });
}

} // namespace
} // namespace penstock::lab
