// Whatever passes is counted once: as decided, or as unmetered with its reason.
#include "penstock/state.h"
#include "tests/wire/accounting/accounting_test.h"

namespace penstock::lab {
namespace {

using Unmetered = AccountingTest;

const std::string upload = request("POST", "/", {"Transfer-Encoding: chunked"}) + chunk("a") + chunk("");

TEST_F(Unmetered, AnOlderConnectionCountsOnceItIsUsed) {
    Connection client = connect();
    client.get("/");
    start();
    expect_counts("requests", {});
    client.get("/");
    client.get("/");
    expect_counts("unmetered", {{"opened_before", 1}});
}

TEST_F(Unmetered, ARequestOnAPortThatHasLeftThePolicy) {
    start();
    Connection client = connect();
    client.get("/");
    penstock.reload("ports = [9090]\n" + bucket_policy(100));
    client.get("/");
    client.call(via_daemon(get("/")));
    expect_counts("requests", {{"allowed", 1}, {"unmetered", 2}});
    expect_counts("unmetered", {{"left_policy", 2}});
}

TEST_F(Unmetered, ARequestWhoseResponseIsLostIsNotCountedTwice) {
    start();
    app.on_request([](const Request &, Connection &client) { client.send_in_pieces(response(), {5}); });
    penstock.kill();
    penstock.settings().alive_until_us = 0; // as it would be in three seconds
    Connection client = connect();
    client.get("/");
    EXPECT_EQ(penstock.totals().allowed, 1U);
    EXPECT_EQ(penstock.totals().unmetered, 0U);
    client.get("/");
    EXPECT_EQ(penstock.totals().unmetered, 1U);
}

TEST_F(Unmetered, ObserveModeDecidesFromCopiesWhatItCannotRead) {
    start("mode = 'observe'");
    Connection odd = connect();
    odd.get("/a/../b");
    odd.get("/");
    connect().call(via_daemon(get("/")));
    Connection lost = connect();
    lost.call(upload);
    expect_counts("requests", {{"allowed", 4}});
    lost.get("/");
    lost.get("/");
    expect_counts("requests", {{"allowed", 4}, {"unmetered", 1}});
}

} // namespace
} // namespace penstock::lab
