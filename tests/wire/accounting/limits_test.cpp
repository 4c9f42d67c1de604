// Ways in which a limit could be lost with nobody told.
#include "tests/support/issuer.h"
#include "tests/wire/accounting/accounting_test.h"

namespace penstock::lab {
namespace {

std::string quota_on(const std::string &name) {
    return "[limits." + name + "]\nper = '{id}'\nquota = '2/d'\n[[routes]]\nmatch = ['/" + name +
           "/{id}']\nlimits = ['" + name + "']\n";
}

using FullTable = AccountingTest;

TEST_F(FullTable, StillLimitsNewKeysAfterAReloadHasCutALimitsShare) {
    const std::string top = "max_buckets = 6000\n";
    penstock.freeze_clock();
    penstock.start(top + quota_on("a"));
    Connection client = connect();
    for (int key = 0; key < 5800; key++) client.get("/a/" + std::to_string(key));
    penstock.reload(top + quota_on("a") + quota_on("b"));
    for (int key = 0; key < 2400; key++) client.get("/b/" + std::to_string(key));

    for (const std::string path : {"/a/new", "/b/new"}) {
        int passed = 0;
        for (int i = 0; i < 20; i++) passed += client.call(i % 2 ? via_daemon(get(path)) : get(path)).status == 200;
        EXPECT_LE(passed, 2) << path;
    }
    EXPECT_EQ(penstock.totals().allowed + penstock.totals().refused, 5800U + 2400 + 40);
    EXPECT_TRUE(warns("overflow bucket"));
}

// One organisation has a token on each of two plans.
class TwoPlans : public AccountingTest {
protected:
    void start_with(const std::string &small, const std::string &large) {
        app.answer([](const Request &request) { return response(request.target == "/missing" ? 404 : 200); });
        scratch_file("keys.json", issuer_.jwks({"P-256"}));
        penstock.freeze_clock();
        penstock.start("identity.jwt = { jwks = 'keys.json', org_claim = 'org', plan_claim = 'plan' }\n"
                       "limits.calls = { per = 'org', refund_on = [404], " +
                       small +
                       " }\n"
                       "plans.large.calls = { " +
                       large + " }\n[[routes]]\nmatch = ['/**']\nlimits = ['calls']\n");
    }

    int passed(const std::string &plan, int count, const std::string &path = "/") {
        const std::string token = issuer_.mint("P-256", "ES256", R"({"org":"acme","plan":")" + plan + "\"}");
        Connection client = connect();
        int total = 0;
        for (int i = 0; i < count; i++) total += client.get(path, {"Authorization: Bearer " + token}).status == 200;
        return total;
    }

private:
    Issuer issuer_;
};

TEST_F(TwoPlans, NeverRefillABucket) {
    start_with("capacity = 10, refill = '1/h'", "capacity = 100, refill = '1/h'");
    int total = 0;
    for (int round = 0; round < 5; round++) {
        total += passed("large", 80);
        passed("small", 1, "/missing");
        penstock.advance(3min); // long enough for a full bucket to be evicted
    }
    EXPECT_EQ(total, 90); // the second token cuts the 20 that are left to 10
}

TEST_F(TwoPlans, LeaveTheLargerItsCapacityOnceItHasRefilled) {
    start_with("capacity = 10, refill = '1/m'", "capacity = 100, refill = '10/m'");
    EXPECT_EQ(passed("small", 11), 10);
    penstock.advance(10min);
    EXPECT_EQ(passed("large", 101), 100);
}

TEST_F(TwoPlans, NeverEndAQuotasWindowEarly) {
    start_with("quota = '10/m'", "quota = '100/d'");
    int total = 0;
    for (int round = 0; round < 5; round++) {
        total += passed("small", 1) + passed("large", 80);
        penstock.advance(2min);
    }
    EXPECT_EQ(total, 100);
}

} // namespace
} // namespace penstock::lab
