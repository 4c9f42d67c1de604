// What stays the same from one generation of the policy to the next, and what does not.
#include "daemon/policy/params.h"
#include "tests/wire/datapath/kernel_test.h"

namespace penstock::lab {
namespace {

using Publishing = KernelTest;

// One limit for each organisation and one route, for each name.
std::string limits(const std::vector<std::pair<std::string, int>> &capacities) {
    std::string text = "trusted_proxies = [\"10.0.0.0/8\"]\n[identity]\norg_header = \"X-Org\"\n";
    for (const auto &[name, capacity] : capacities) {
        text += "[limits." + name + "]\nper = \"org\"\ncapacity = " + std::to_string(capacity) + "\nrefill = \"1/s\"\n";
        text += "[[routes]]\nmatch = [\"/" + name + "\"]\n";
        text += "limits = [\"" + name + "\"]\n";
    }
    return text;
}

LiveState override_for(const std::string &org, int capacity) {
    return {.overrides = {{.limit = "b", .org = org, .params = bucket_params(capacity, "1/s")}}};
}

TEST_F(Publishing, ALimitKeepsItsStatsIndexAndEqualParametersShareAnId) {
    const shared::limit before = publish(limits({{"b", 5}})).limits[0];
    const shared::policy &after = publish(limits({{"a", 5}, {"b", 5}, {"c", 6}}));
    EXPECT_EQ(after.limits[1].stats_index, before.stats_index);
    EXPECT_NE(after.limits[0].stats_index, before.stats_index);
    EXPECT_EQ(after.limits[0].params.id, before.params.id);
    EXPECT_NE(after.limits[2].params.id, before.params.id);
    EXPECT_EQ(kernel->maps.params.find(after.limits[2].params.id)->capacity, 6U);
    EXPECT_STREQ(kernel->maps.limit_stats[after.limits[2].stats_index].name, "c");
}

TEST_F(Publishing, OnlyChangedParametersGetANewChangeTimeEvenAcrossARestart) {
    const auto dates_at = [&](uint64_t now_us, const std::string &text, const LiveState &live) {
        kernel->settings.supplied_now_us = now_us;
        const shared::policy &block = publish(text, live);
        return std::vector<uint64_t>{block.limits[0].changed_us, block.limits[1].changed_us};
    };
    using Dates = std::vector<uint64_t>;
    EXPECT_EQ(dates_at(1, limits({{"a", 5}, {"b", 5}}), {}), (Dates{1, 1}));
    EXPECT_EQ(dates_at(2, limits({{"a", 6}, {"b", 5}}), {}), (Dates{2, 1}));
    EXPECT_EQ(dates_at(3, limits({{"a", 6}, {"b", 5}}), override_for("acme", 9)), (Dates{2, 3}));
    attachment->configure(kernel->active_policy.generation()->policy);
    restart();
    EXPECT_FALSE(kernel->programs.is_fresh());
    EXPECT_EQ(dates_at(4, limits({{"a", 6}, {"b", 5}}), override_for("acme", 9)), (Dates{2, 3}));
    EXPECT_EQ(dates_at(5, limits({{"a", 6}, {"b", 5}}), override_for("other", 9)), (Dates{2, 5}));
    EXPECT_EQ(dates_at(6, limits({{"a", 6}, {"b", 5}}), {}), (Dates{2, 6}));
}

TEST_F(Publishing, SpecialParametersOfOldGenerationsDoNotPileUp) {
    for (int round = 1; round <= 5; round++) publish(limits({{"b", 5}}), override_for("acme", 10 + round));
    EXPECT_EQ(entries(kernel->maps.special_params), 2U);
    EXPECT_EQ(kernel->maps.special_params.find(kernel->active_policy.generation()->special_params.at(0).key)->capacity,
              15U);
}

TEST_F(Publishing, AReusedStatsIndexStartsAtZero) {
    App app(lab.server);
    attach(bucket_policy(5));
    EXPECT_EQ(call(lab.client, lab.server.at(), get("/")).remaining(), 4);
    const uint16_t stats_index = kernel->active_policy.generation()->block->limits[0].stats_index;
    ASSERT_EQ(kernel->maps.counters_of_limit(stats_index).results[shared::RESULT_ALLOWED], 1U);

    std::vector<std::pair<std::string, int>> as_many_as_fit;
    as_many_as_fit.reserve(shared::LIMITS_MAX);
    for (unsigned number = 0; number < shared::LIMITS_MAX; number++) {
        as_many_as_fit.emplace_back("other" + std::to_string(number), 5);
    }
    publish(limits(as_many_as_fit));
    EXPECT_EQ(kernel->maps.counters_of_limit(stats_index).results[shared::RESULT_ALLOWED], 0U);
    EXPECT_EQ(kernel->maps.limit_stats[stats_index].buckets[shared::KEY_ADDRESS], 0);
}

TEST_F(Publishing, IdsOfParametersThatNothingUsesAreGivenOutAgain) {
    constexpr int orgs = 20000;
    for (int round = 0; round < 4; round++) {
        LiveState live;
        for (int org = 0; org < orgs; org++) {
            live.overrides.push_back(override_for(std::to_string(org), 10 + round * orgs + org).overrides.front());
        }
        publish(limits({{"b", 5}}), live);
    }
    for (const auto &[key, params] : kernel->active_policy.generation()->special_params) {
        ASSERT_EQ(kernel->maps.params.find(params.id)->capacity, params.capacity);
    }
}

TEST_F(Publishing, SecretsAreDrawnOnceAndTheDaemonIdGrows) {
    attach(bucket_policy(5));
    const shared::digest secret = kernel->settings.token_secret;
    const uint32_t daemon_id = kernel->settings.daemon_id;
    EXPECT_NE(secret.words[0], 0U);
    EXPECT_NE(kernel->settings.checksum_secret[shared::CHECKSUM_KEY_WORDS - 1], 0U);
    restart();
    EXPECT_EQ(kernel->settings.token_secret.words[0], secret.words[0]);
    EXPECT_EQ(kernel->settings.daemon_id, daemon_id + 1);
}

TEST_F(KernelTest, MapsAreReadAndErasedInBatches) {
    const auto &params = kernel->maps.params;
    std::vector<uint32_t> even, all;
    for (uint32_t id = 0; id < 30000; id++) {
        all.push_back(id);
        if (id % 2 == 0) even.push_back(id);
    }
    params.set_all(even, std::vector<shared::params>(even.size()));
    EXPECT_EQ(entries(params), even.size());
    EXPECT_FALSE(params.insert(2, {}));
    EXPECT_FALSE(params.replace(3, {}));
    params.erase_all(all);
    EXPECT_EQ(entries(params), 0U);
}

} // namespace
} // namespace penstock::lab
