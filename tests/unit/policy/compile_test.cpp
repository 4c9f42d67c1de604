// What the kernel is given: whose parameters apply, bucket budgets, homes and address ranges.
#include <gtest/gtest.h>

#include "daemon/policy/compile.h"
#include "daemon/policy/names.h"
#include "daemon/policy/params.h"
#include "tests/unit/policy/samples.h"

namespace penstock {
namespace {

Override quota_override(const std::string &limit, const std::string &org, int count) {
    return {limit, org, quota_params(std::to_string(count) + "/h")};
}

class Precedence : public testing::Test {
protected:
    // Looks parameters up as the kernel does.
    unsigned quota_for(const std::string &org, const std::string &claimed_plan = "") const {
        const CompiledPolicy compiled = compile(policy, live);
        const shared::limit &limit = compiled.block->limits[0];
        const auto find = [&](const std::string &name, std::uint32_t plan) -> const shared::params * {
            const shared::bucket_key key = make_key(limit.id, shared::KEY_NAMED, name);
            for (const SpecialParams &entry : compiled.special_params) {
                if (shared::same_key(&entry.key.key, &key) && entry.key.plan == plan) return &entry.params;
            }
            return nullptr;
        };
        const shared::params *found = limit.varies_by_org ? find(org, 0) : nullptr;
        if (!found && limit.varies_by_plan) found = find("", plan_id(claimed_plan));
        return (found ? *found : limit.params).capacity;
    }

    const Policy policy = policy_of(R"(
        identity.introspection = { url = "http://127.0.0.1/", org_field = "org", plan_field = "plan" }
        limits.calls = { per = "org", quota = "10/h" }
        limits.flood = { per = "address", quota = "10/h" }
        routes = [{ match = ["/"], limits = ["calls"], cost = 2 }]
        plans.silver.calls = { quota = "20/h" }
        plans.gold.calls = { quota = "30/h" }
        plans.silent = {}
        orgs.planned.plan = "silver"
        orgs.quiet.plan = "silent"
        orgs.own = { plan = "gold", limits.calls = { quota = "40/h" } }
        orgs.free.exempt = true
    )");
    LiveState live;
};

TEST_F(Precedence, InTheFile) {
    EXPECT_EQ(quota_for("anyone"), 10U);
    EXPECT_EQ(quota_for("anyone", "unheard-of"), 10U);
    EXPECT_EQ(quota_for("anyone", "gold"), 30U);
    EXPECT_EQ(quota_for("planned", "gold"), 20U);
    EXPECT_EQ(quota_for("quiet", "gold"), 10U);
    EXPECT_EQ(quota_for("own", "silver"), 40U);
}

TEST_F(Precedence, OfAnOverrideForEveryoneIsBelowPlans) {
    live.overrides = {quota_override("calls", "", 11)};
    EXPECT_EQ(quota_for("anyone"), 11U);
    EXPECT_EQ(quota_for("quiet", "gold"), 11U);
    EXPECT_EQ(quota_for("anyone", "gold"), 30U);
    EXPECT_EQ(quota_for("planned"), 20U);
}

TEST_F(Precedence, OfAnAssignedPlanIsBelowOwnParameters) {
    live.plans = {{"planned", "gold"}, {"own", "silver"}, {"anyone", "silver"}};
    EXPECT_EQ(quota_for("planned"), 30U);
    EXPECT_EQ(quota_for("own"), 40U);
    EXPECT_EQ(quota_for("anyone", "gold"), 20U);
}

TEST_F(Precedence, OfAnOverrideForOneIsFirst) {
    const std::string long_name(100, 'x');
    live.overrides = {quota_override("calls", "own", 41), quota_override("calls", long_name, 42)};
    EXPECT_EQ(quota_for("own", "gold"), 41U);
    EXPECT_EQ(quota_for(long_name), 42U);
    EXPECT_EQ(quota_for(long_name + "y"), 10U);
}

TEST_F(Precedence, IgnoresWhatNoLongerFits) {
    live.overrides = {quota_override("gone", "", 5), {"calls", "", bucket_params(5, "1/s")}};
    live.plans = {{"planned", "gone"}};
    EXPECT_EQ(quota_for("anyone"), 10U);
    EXPECT_EQ(quota_for("planned"), 20U);
}

TEST_F(Precedence, RefusesAnOverrideThatCouldNeverApply) {
    EXPECT_NO_THROW(check_override(policy, quota_override("flood", "", 1)));
    for (const Override &change :
         {quota_override("gone", "", 5), quota_override("flood", "acme", 5), quota_override("calls", "", 1),
          quota_override("calls", "free", 5), Override{"calls", "", bucket_params(5, "1/s")}}) {
        EXPECT_THROW(check_override(policy, change), std::invalid_argument) << change.limit;
    }
}

TEST_F(Precedence, MarksAnExemptOrganisation) {
    const CompiledPolicy compiled = compile(policy);
    EXPECT_TRUE(compiled.block->has_exempt_orgs);
    for (const SpecialParams &entry : compiled.special_params) {
        EXPECT_EQ(entry.key.key.limit == 0, key_name(entry.key.key) == "free");
    }
}

std::string limit_on_route(const std::string &name, const std::string &per) {
    return "[limits." + name + "]\nper = " + per + "\nquota = '5/h'\n[[routes]]\nmatch = ['/" + name +
           "/{id}']\nlimits = ['" + name + "']\n";
}

const std::string identity = "identity.registered = true\n";

TEST(BucketBudget, HoldsAMillionKnownCallersOfOneLimitBesideUnknownOnes) {
    const CompiledPolicy compiled = compile(policy_of(identity + limit_on_route("a", "'org'")));
    EXPECT_GE(compiled.block->limits[0].bucket_budget[shared::KEY_NAMED], 1000000U);
    EXPECT_GE(compiled.block->limits[0].bucket_budget[shared::KEY_ADDRESS], 16384U);
}

TEST(BucketBudget, AndOverflowBucketsAlwaysFitTheTable) {
    const std::string rest = "\n" + identity + limit_on_route("a", "'org'") + limit_on_route("b", "'address'") +
                             limit_on_route("c", "'{id}'") + limit_on_route("d", "'global'");
    for (const unsigned size : {13U, 14U, 20U, 1000U, 1U << 20}) {
        const CompiledPolicy compiled = compile(policy_of("max_buckets = " + std::to_string(size) + rest));
        const shared::limit *limit = compiled.block->limits;
        EXPECT_TRUE(limit[0].bucket_budget[shared::KEY_NAMED] && limit[0].bucket_budget[shared::KEY_ADDRESS] &&
                    limit[1].bucket_budget[shared::KEY_ADDRESS] && limit[2].bucket_budget[shared::KEY_NAMED] &&
                    limit[3].bucket_budget[shared::KEY_NAMED]);
        unsigned most = 1; // the global limit's
        for (int i = 0; i < 3; i++)
            most += limit[i].bucket_budget[shared::KEY_NAMED] + limit[i].bucket_budget[shared::KEY_ADDRESS] + 2;
        EXPECT_LE(most, size);
    }
}

TEST(Limits, KeepTheirIdUntilTheirKindOrKeyChanges) {
    const auto id_of = [](const std::string &keys) { return policy_of("[limits.a]\n" + keys).limits[0].id; };
    const std::uint32_t id = id_of("per = 'address'\nquota = '5/h'");
    EXPECT_EQ(id, id_of("per = ['address']\nquota = '9/d'\naction = 'flag'"));
    EXPECT_NE(id, id_of("per = 'global'\nquota = '5/h'"));
    EXPECT_NE(id, id_of("per = 'address'\nconcurrent = 5"));
}

TEST(Routes, NeedTheCallerOnlyWhenItMatters) {
    const std::string limits = identity + limit_on_route("a", "['address', '{id}']") + limit_on_route("b", "'org'") +
                               limit_on_route("c", "'token'");
    const auto needs = [&](const std::string &more, int route) {
        return compile(policy_of(limits + more)).block->routes[route].needs;
    };
    EXPECT_EQ(needs("", 0), 0);
    EXPECT_EQ(needs("", 1), shared::NEEDS_ORG);
    EXPECT_EQ(needs("", 2), shared::NEEDS_ORG | shared::NEEDS_TOKEN);
    EXPECT_EQ(needs("[orgs.free]\nexempt = true", 0), shared::NEEDS_ORG);
    EXPECT_EQ(needs("[redirect]\nhosts = ['http://a']", 0), shared::NEEDS_TOKEN);
    EXPECT_EQ(compile(policy_of(limits)).block->routes[0].limits[0].segments[1], 1);
}

TEST(Homes, SkipAHostThatIsDownUnlessAllAre) {
    const Policy policy = policy_of("[redirect]\nhosts = ['http://a', 'http://b']");
    const CompiledPolicy all = compile(policy), one = compile(policy, {.hosts_down = {"http://a"}});
    ASSERT_EQ(one.block->home_count, 1U);
    EXPECT_STREQ(one.block->homes[0].url.text, "http://b");
    EXPECT_EQ(one.block->homes[0].seed, all.block->homes[1].seed);
    EXPECT_EQ(compile(policy, {.hosts_down = {"http://a", "http://b"}}).block->home_count, 2U);
}

TEST(Ranges, GiveEachAddressTheRolesOfEveryNetworkThatHoldsIt) {
    const CompiledPolicy compiled = compile(policy_of(R"(
        trusted_proxies = ["10.0.0.0/8", "10.1.0.0/16", "255.255.255.255", "2001:db8::1"]
        exempt = ["10.255.0.0/15", "11.0.0.0/24", "::/0"])"));
    const int trusted = shared::ROLE_TRUSTED, exempt = shared::ROLE_EXEMPT;
    const std::map<std::string, int> expected = {{"9.255.255.255", 0},
                                                 {"10.0.0.0", trusted},
                                                 {"10.2.0.0", trusted},
                                                 {"10.254.0.0", trusted | exempt},
                                                 {"11.0.0.0", exempt},
                                                 {"11.0.1.0", 0},
                                                 {"255.255.255.255", trusted},
                                                 {"::", exempt},
                                                 {"2001:db8::1", trusted | exempt},
                                                 {"2001:db8::2", exempt},
                                                 {"ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", exempt}};
    for (const auto &[text, roles] : expected) {
        const shared::address address = *parse_address(text);
        EXPECT_EQ(shared::roles_of(compiled.block.get(), &address), roles) << text;
    }
}

TEST(Ranges, AreSearchedToTheEndOfAFullTable) {
    const auto address_of = [](int number) {
        return "10.0." + std::to_string(number / 256) + "." + std::to_string(number % 256);
    };
    std::string list;
    for (int i = 0; i < 4094; i += 2) list += "'" + address_of(i) + "', ";
    const CompiledPolicy compiled = compile(policy_of("exempt = [" + list + "]"));
    for (int i = 0; i < 4094; i++) {
        const shared::address address = *parse_address(address_of(i));
        ASSERT_EQ(shared::roles_of(compiled.block.get(), &address), i % 2 ? 0 : shared::ROLE_EXEMPT) << i;
    }
}

} // namespace
} // namespace penstock
