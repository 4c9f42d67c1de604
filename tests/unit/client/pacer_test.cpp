// The client's pace, against a model of a token bucket.
#include "client/pacer.h"

#include <cmath>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace penstock::client {
namespace {

using namespace std::chrono_literals;

constexpr Instant start{1h};

Response with_rate_headers(const std::string &policy, const std::string &remaining) {
    return {.status = 200, .headers = {{"x-ratelimit-policy", policy}, {"x-ratelimit-remaining", remaining}}};
}

TEST(Pacer, LetsAShortJobSpendHalfOfTheBucketAtOnce) {
    Pacer pacer;
    pacer.learn("GET /a/1", with_rate_headers("1000;w=100", "501"), start);
    EXPECT_LE(pacer.turn_of("GET /a/2"), start);
    pacer.learn("GET /a/2", with_rate_headers("1000;w=100", "500"), start);
    EXPECT_GT(pacer.turn_of("GET /a/3"), start + 100ms);
    EXPECT_LT(pacer.turn_of("GET /a/3"), start + 120ms);
}

TEST(Pacer, HoldsUpOnlyCallsLikeTheOneThatRanLow) {
    Pacer pacer;
    pacer.learn("GET /v1/assets/1", with_rate_headers("1000;w=100", "999"), start);
    pacer.learn("GET /v1/embed/1", with_rate_headers("100;w=50", "10"), start);
    pacer.learn("GET /health", {.status = 200}, start);
    EXPECT_GT(pacer.turn_of("GET /v1/embed/2"), start);
    EXPECT_LE(pacer.turn_of("GET /v1/assets/2"), start);
    EXPECT_LE(pacer.turn_of("GET /health"), start);
    EXPECT_LE(pacer.turn_of("PUT /v1/embed/1"), start);
}

TEST(Pacer, IgnoresHeadersThatMakeNoSense) {
    for (const char *policy : {"", "100", "0;w=10", "x;w=10", "10;w=", "10;w=-1", "10;w=99999999999999999999999"}) {
        Pacer pacer;
        pacer.learn("GET /", with_rate_headers(policy, "0"), start);
        EXPECT_LE(pacer.turn_of("GET /"), start) << policy;
    }
}

TEST(Pacer, BoundsItsPause) {
    Pacer pacer;
    pacer.learn("GET /", with_rate_headers("1;w=18446744073709551615", "0"), start);
    EXPECT_EQ(pacer.turn_of("GET /"), start + 24h);
}

RC_GTEST_PROP(Pacer, NeverFindsABucketEmpty, ()) {
    const int capacity = *rc::gen::inRange(1, 200);
    const int cost = capacity >= 50 ? *rc::gen::inRange(1, 5) : 1;
    const double refill = *rc::gen::inRange(1, 1000) / 10.0;
    const std::string policy =
        std::to_string(capacity) + ";w=" + std::to_string(std::lround(std::ceil(capacity / refill)));

    Pacer pacer;
    Instant now = start;
    double balance = capacity;
    for (int item = 0; item < 3 * capacity; ++item) {
        const std::string call = "GET /items/" + std::to_string(item % 7);
        const Duration pause = std::max(pacer.turn_of(call), now) - now;
        now += pause;
        balance = std::min<double>(capacity, balance + refill * std::chrono::duration<double>(pause).count()) - cost;
        RC_ASSERT(balance >= 0);
        pacer.learn(call, with_rate_headers(policy, std::to_string(static_cast<int>(balance))), now);
    }
}

} // namespace
} // namespace penstock::client
