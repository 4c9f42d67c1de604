// The budget for looking up tokens that may be invented.
#include "daemon/identity/budget.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/policy/addresses.h"

namespace penstock {
namespace {

using Outcome = std::optional<bool>; // nothing while it waits

shared::address address(const std::string &text) { return *parse_address(text); }

struct Lender {
    explicit Lender(__u64 patience_us = 0) : budget({{3, SECOND_US}, {5, SECOND_US / 2}, patience_us}) {}

    const Outcome &borrow(const std::string &client) {
        Outcome &outcome = outcomes.emplace_back();
        budget.borrow(address(client), now_us, [&outcome](bool granted) { outcome = granted; });
        return outcome;
    }

    // How many of them were looked up.
    int send_invented(const std::string &client, int count) {
        int granted = 0;
        for (int i = 0; i < count; i++) {
            if (borrow(client) != true) continue;
            budget.settle(address(client), false);
            granted++;
        }
        return granted;
    }

    void pass(__u64 time_us) { budget.review(now_us += time_us); }

    Budget budget;
    __u64 now_us = SECOND_US;
    std::list<Outcome> outcomes;
};

TEST(Budget, InventedTokensUseUpOnlyTheirOwnAddress) {
    Lender lender;
    EXPECT_EQ(lender.send_invented("192.0.2.1", 100), 3);
    EXPECT_EQ(lender.borrow("192.0.2.1"), false);
    EXPECT_EQ(lender.borrow("192.0.2.2"), true);
}

TEST(Budget, AnIpv6SubscriberHasOneBudget) {
    Lender lender;
    EXPECT_EQ(lender.send_invented("2001:db8::1", 2) + lender.send_invented("2001:db8::2", 2), 3);
    EXPECT_EQ(lender.borrow("2001:db8:0:1::1"), true);
}

TEST(Budget, ManyAddressesShareACommonBudget) {
    Lender lender;
    int granted = 0;
    for (int i = 1; i <= 100; i++) granted += lender.send_invented("192.0.2." + std::to_string(i), 1);
    EXPECT_EQ(granted, 5);
}

TEST(Budget, RealTokensCostNothing) {
    Lender lender;
    for (int i = 0; i < 1000; i++) {
        ASSERT_EQ(lender.borrow("192.0.2.1"), true);
        lender.budget.settle(address("192.0.2.1"), true);
    }
}

TEST(Budget, ALookupWaitsForAnEarlierOneToBeRepaid) {
    Lender lender;
    for (int i = 0; i < 3; i++) lender.borrow("192.0.2.1");
    const Outcome &fourth = lender.borrow("192.0.2.1");
    const Outcome &fifth = lender.borrow("192.0.2.1");
    EXPECT_EQ(fourth, std::nullopt);

    lender.budget.settle(address("192.0.2.1"), true);
    lender.pass(1);
    EXPECT_EQ(fourth, true);
    EXPECT_EQ(fifth, std::nullopt);

    for (int i = 0; i < 3; i++) lender.budget.settle(address("192.0.2.1"), false);
    lender.pass(1);
    EXPECT_EQ(fifth, false);
}

TEST(Budget, APatientLookupWaitsForARefillButNotForEver) {
    Lender lender(SECOND_US);
    lender.send_invented("192.0.2.1", 3);
    const Outcome &first = lender.borrow("192.0.2.1");
    const Outcome &second = lender.borrow("192.0.2.1");
    lender.pass(SECOND_US);
    EXPECT_EQ(first, true);
    EXPECT_EQ(second, std::nullopt);
    lender.pass(Budget::wait_max_us - SECOND_US);
    EXPECT_EQ(second, false);
    EXPECT_FALSE(lender.budget.has_waiters());
}

TEST(Budget, OneAddressCannotFillTheQueue) {
    Lender lender;
    for (size_t i = 0; i < 3 + Budget::waiting_max_each; i++) lender.borrow("192.0.2.1");
    EXPECT_EQ(lender.outcomes.back(), std::nullopt);
    EXPECT_EQ(lender.borrow("192.0.2.1"), false);
    EXPECT_EQ(lender.borrow("192.0.2.2"), true);
}

TEST(Budget, ForgetsAnAddressOnlyWhenItOwesNothing) {
    Lender lender;
    lender.send_invented("192.0.2.1", 1);
    lender.borrow("192.0.2.2");
    lender.budget.forget_idle(lender.now_us);
    EXPECT_EQ(lender.budget.addresses(), 2U);
    lender.budget.forget_idle(lender.now_us + SECOND_US);
    EXPECT_EQ(lender.budget.addresses(), 1U);
}

RC_GTEST_PROP(Budget, NoFloodGetsMoreThanTheCommonRate,
              (const std::vector<std::pair<std::uint8_t, std::uint16_t>> &steps)) {
    Lender lender;
    __u64 granted = 0;
    for (const auto &[host, pause] : steps) {
        lender.pass(pause * 10ULL);
        lender.budget.forget_idle(lender.now_us);
        granted += lender.send_invented("192.0.2." + std::to_string(host % 4), 4);
    }
    RC_ASSERT(granted <= 5 + (lender.now_us - SECOND_US) * 2 / SECOND_US);
}

} // namespace
} // namespace penstock
