// A request that the daemon lets pass without a decision is counted, with its reason.
#include "penstock/state.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {
namespace {

class Undecided : public WireTest {
protected:
    // The daemon has all of the head but its last byte when `change` happens.
    void expect_passed_after(const Headers &headers, const std::function<void()> &change) {
        penstock.start(bucket_policy(100));
        const std::string head = via_daemon(get("/", headers));
        Connection client = connect();
        client.send(head.substr(0, head.size() - 1));
        wait_for("the daemon to take over", [&] { return penstock.totals().splits == 1; });
        change();
        EXPECT_EQ(client.call("\n").raw, response());
        EXPECT_EQ(penstock.totals().allowed, 0U);
    }
};

TEST_F(Undecided, OnceChargingHasStopped) {
    expect_passed_after({}, [&] { penstock.settings().serving = false; });
    EXPECT_EQ(penstock.counters().unmetered[shared::UNMETERED_STOPPED], 1U);
}

TEST_F(Undecided, OnAPortThatHasLeftThePolicy) {
    expect_passed_after({}, [&] { penstock.reload("ports = [8081]\n" + bucket_policy(100)); });
    EXPECT_EQ(penstock.counters().unmetered[shared::UNMETERED_LEFT_POLICY], 1U);
}

TEST_F(Undecided, WhenAmbiguousInObserveMode) {
    expect_passed_after({"Authorization: Bearer a", "Authorization: Bearer b"},
                        [&] { penstock.run({"mode", "observe"}); });
    EXPECT_EQ(penstock.counters().would_reject[shared::REJECTED_AMBIGUOUS], 1U);
}

} // namespace
} // namespace penstock::lab
