// The arithmetic of a host's lease and estimate.
#include "penstock/lease.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/fleet/lease_messages.h"
#include "daemon/policy/params.h"

namespace penstock::shared {
namespace {

const params hundred = bucket_params(100, "1/s");

TEST(Lease, ReservedTokensAreOnlyForRequestsThatWaited) {
    const lease held{.expires_us = 10, .reserved = 3};
    EXPECT_TRUE(lease_covers(&held, 1, true, 9));
    EXPECT_FALSE(lease_covers(&held, 1, false, 9));
    EXPECT_FALSE(lease_covers(&held, 1, true, 10));
    EXPECT_EQ(lease_threshold(&held, &hundred, 1, false, 0, 9), 4U);
}

TEST(Lease, CallsOnceWhenItRunsLow) {
    lease held{.expires_us = 10, .spare = 4, .low_water = 3};
    EXPECT_EQ(lease_spend(&held, 1, false), CALL_NONE);
    EXPECT_EQ(lease_spend(&held, 1, false), CALL_LOW);
    EXPECT_EQ(lease_spend(&held, 1, false), CALL_NONE);
}

TEST(Lease, AShareOfLessThanOneRequestStillAdmitsOne) {
    EXPECT_EQ(weighted(&hundred, 2, 4), 8U);
    EXPECT_EQ(weighted(&hundred, 2, 1000), 100U);
    EXPECT_EQ(weighted(&hundred, 101, 4), 101U);
}

TEST(Lease, OnlyABusyKeyKeepsARefund) {
    lease busy{.expires_us = 10, .spare = 8, .low_water = 2};
    EXPECT_EQ(lease_refund(&busy, 1, 9), CALL_NONE);
    EXPECT_EQ(busy.spare, 9U);

    lease quiet{};
    EXPECT_EQ(lease_refund(&quiet, 1, 9), CALL_REFUND);
    EXPECT_EQ(quiet.owed, -1);
}

TEST(Lease, AGrantDoesNotMoveTheEndOfAQuotasWindowByItsDelay) {
    balance estimate{.spent = 1, .time_us = 60 * SECOND_US};
    lease_order order{.step = LEASE_GRANT, .params = quota_params("60/m"), .balance = {5, 59 * SECOND_US + 700}};
    order_estimate(&estimate, &order, SECOND_US);
    EXPECT_EQ(estimate.spent, 5U);
    EXPECT_EQ(estimate.time_us, 60 * SECOND_US);
}

RC_GTEST_PROP(Lease, CollectingNeitherMakesNorLosesAToken, (std::uint16_t spare, std::uint8_t reserved, bool used)) {
    lease held{.expires_us = 10, .spare = spare, .reserved = reserved, .used = used};
    lease_order order{.step = *rc::gen::element(LEASE_COLLECT, LEASE_TIDY, LEASE_RECALL),
                      .reserved = *rc::gen::inRange(0U, 300U)};
    order_lease(&held, &order, *rc::gen::element(9, 10));
    RC_ASSERT(held.spare + order.lease.spare == spare);
    RC_ASSERT(held.reserved + order.lease.reserved == reserved);
}

RC_GTEST_PROP(Lease, ABalanceFromRedisIsNeverRoundedInTheCallersFavour, (std::uint32_t parts)) {
    const params some = bucket_params(5000, *rc::gen::element<std::string>("0.4/s", "7/d", "1000000/s"));
    const std::uint64_t units = to_units(parts, some);
    RC_ASSERT(to_millionths(units, some) >= parts);
    RC_ASSERT(!units || to_millionths(units - 1, some) < parts);
}

} // namespace
} // namespace penstock::shared
