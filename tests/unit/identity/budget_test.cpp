// The budget for looking up tokens that may be invented.
#include "daemon/identity/budget.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/policy/addresses.h"

namespace penstock {
namespace {

using Outcome = std::optional<bool>; // nothing while it waits

shared::address address(const std::string &text) { return *parse_address(text); }

struct BudgetTrial {
    explicit BudgetTrial(__u64 refill_wait_max_us = 0)
        : budget({{3, SECOND_US}, {5, SECOND_US / 2}, refill_wait_max_us}) {}

    const Outcome &acquire(const std::string &client) {
        Outcome &outcome = outcomes.emplace_back();
        budget.acquire(address(client), now_us, [&outcome](bool granted) { outcome = granted; });
        return outcome;
    }

    // How many of them were looked up.
    int send_invented(const std::string &client, int count) {
        int granted = 0;
        for (int i = 0; i < count; i++) {
            if (acquire(client) != true) continue;
            budget.release(address(client), false);
            granted++;
        }
        return granted;
    }

    void pass(__u64 time_us) { budget.retry_waiting(now_us += time_us); }

    Budget budget;
    __u64 now_us = SECOND_US;
    std::list<Outcome> outcomes;
};

TEST(Budget, InventedTokensUseUpOnlyTheirOwnAddress) {
    BudgetTrial trial;
    EXPECT_EQ(trial.send_invented("192.0.2.1", 100), 3);
    EXPECT_EQ(trial.acquire("192.0.2.1"), false);
    EXPECT_EQ(trial.acquire("192.0.2.2"), true);
}

TEST(Budget, AnIpv6SubscriberHasOneBudget) {
    BudgetTrial trial;
    EXPECT_EQ(trial.send_invented("2001:db8::1", 2) + trial.send_invented("2001:db8::2", 2), 3);
    EXPECT_EQ(trial.acquire("2001:db8:0:1::1"), true);
}

TEST(Budget, ManyAddressesShareACommonBudget) {
    BudgetTrial trial;
    int granted = 0;
    for (int i = 1; i <= 100; i++) granted += trial.send_invented("192.0.2." + std::to_string(i), 1);
    EXPECT_EQ(granted, 5);
}

TEST(Budget, RealTokensCostNothing) {
    BudgetTrial trial;
    for (int i = 0; i < 1000; i++) {
        ASSERT_EQ(trial.acquire("192.0.2.1"), true);
        trial.budget.release(address("192.0.2.1"), true);
    }
}

TEST(Budget, ALookupWaitsForAnEarlierOneToBeRefunded) {
    BudgetTrial trial;
    for (int i = 0; i < 3; i++) trial.acquire("192.0.2.1");
    const Outcome &fourth = trial.acquire("192.0.2.1");
    const Outcome &fifth = trial.acquire("192.0.2.1");
    EXPECT_EQ(fourth, std::nullopt);

    trial.budget.release(address("192.0.2.1"), true);
    trial.pass(1);
    EXPECT_EQ(fourth, true);
    EXPECT_EQ(fifth, std::nullopt);

    for (int i = 0; i < 3; i++) trial.budget.release(address("192.0.2.1"), false);
    trial.pass(1);
    EXPECT_EQ(fifth, false);
}

TEST(Budget, ALookupMayWaitForARefillButNotForEver) {
    BudgetTrial trial(SECOND_US);
    trial.send_invented("192.0.2.1", 3);
    const Outcome &first = trial.acquire("192.0.2.1");
    const Outcome &second = trial.acquire("192.0.2.1");
    trial.pass(SECOND_US);
    EXPECT_EQ(first, true);
    EXPECT_EQ(second, std::nullopt);
    trial.pass(Budget::wait_max_us - SECOND_US);
    EXPECT_EQ(second, false);
    EXPECT_FALSE(trial.budget.has_waiters());
}

TEST(Budget, OneAddressCannotFillTheQueue) {
    BudgetTrial trial;
    for (size_t i = 0; i < 3 + Budget::waiting_max_each; i++) trial.acquire("192.0.2.1");
    EXPECT_EQ(trial.outcomes.back(), std::nullopt);
    EXPECT_EQ(trial.acquire("192.0.2.1"), false);
    EXPECT_EQ(trial.acquire("192.0.2.2"), true);
}

TEST(Budget, ForgetsAnAddressOnlyWhenItsBucketIsFullAndIdle) {
    BudgetTrial trial;
    trial.send_invented("192.0.2.1", 1);
    trial.acquire("192.0.2.2");
    trial.budget.forget_idle(trial.now_us);
    EXPECT_EQ(trial.budget.addresses(), 2U);
    trial.budget.forget_idle(trial.now_us + SECOND_US);
    EXPECT_EQ(trial.budget.addresses(), 1U);
}

RC_GTEST_PROP(Budget, NoFloodGetsMoreThanTheCommonRate,
              (const std::vector<std::pair<std::uint8_t, std::uint16_t>> &steps)) {
    BudgetTrial trial;
    __u64 granted = 0;
    for (const auto &[host, pause] : steps) {
        trial.pass(pause * 10ULL);
        trial.budget.forget_idle(trial.now_us);
        granted += trial.send_invented("192.0.2." + std::to_string(host % 4), 4);
    }
    RC_ASSERT(granted <= 5 + (trial.now_us - SECOND_US) * 2 / SECOND_US);
}

} // namespace
} // namespace penstock
