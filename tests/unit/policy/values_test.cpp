// Rates, durations, addresses and names as text.
#include <gtest/gtest.h>

#include "daemon/policy/addresses.h"
#include "daemon/policy/names.h"
#include "daemon/policy/params.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

TEST(Durations, AreReadAndWritten) {
    EXPECT_EQ(parse_duration("500ms"), 500ms);
    EXPECT_EQ(parse_duration(" 30s "), 30s);
    EXPECT_EQ(parse_duration("1h30m"), 90min);
    EXPECT_EQ(parse_duration("7d"), 168h);
    EXPECT_EQ(duration_text(90min), "90m");
    EXPECT_EQ(duration_text(48h), "2d");
    EXPECT_EQ(duration_text(1500ms), "1500ms");
    for (const char *bad : {"", "5", "s", "0s", "-1s", "1.5h", "1M", "1h30", "50000d", "99999999999999999999s"}) {
        EXPECT_THROW(parse_duration(bad), std::invalid_argument) << bad;
    }
}

TEST(Refills, AreExactFractions) {
    const shared::params params = bucket_params(1, "0.4/s");
    EXPECT_EQ(params.refill_units, 1U);
    EXPECT_EQ(params.token_units, 2500000U);
    EXPECT_EQ(bucket_params(1000, "10/s").period_us, 100 * SECOND_US);
    EXPECT_EQ(bucket_params(1, "3/s").period_us, 333334U);
    EXPECT_EQ(bucket_params(4000000000, "4000000000/s").period_us, SECOND_US);
    for (const char *bad :
         {"", "10", "/s", "10/", "0/s", "-1/s", "1,5/s", "1e3/s", "1/0s", "1/month", "1.2.3/s", "1/s/s"}) {
        EXPECT_THROW(bucket_params(1, bad), std::invalid_argument) << bad;
    }
}

TEST(Refills, MayTakeLongerToFillABucketThanAHeaderCanSay) {
    const shared::params params = bucket_params(1000000, "1/d");
    const shared::instant instant{};
    EXPECT_EQ(shared::window_seconds(&params, &instant), 4294967295U);

    shared::balance balance{.spent = shared::capacity_units(&params)};
    EXPECT_EQ(shared::time_until_affords(&balance, &params, 1, 0), 86400 * SECOND_US);
    shared::advance(&balance, &params, 3 * SECOND_US * 86400);
    EXPECT_EQ(shared::remaining(&balance, &params), 3U);
}

TEST(Refills, AreWrittenSoThatTheyReadBackTheSame) {
    EXPECT_EQ(rate_text(bucket_params(1, "10 / s")), "10/s");
    EXPECT_EQ(rate_text(bucket_params(1, "1/7s")), "1/7s");
    for (const std::string count : {"1", "7", "0.3", "2.125", "1000", "86401", "999999937"}) {
        for (const std::string period : {"s", "m", "h", "d", "30s", "7m", "13h", "250ms"}) {
            const shared::params params = bucket_params(5, std::string(count).append("/").append(period));
            const shared::params again = bucket_params(5, rate_text(params));
            EXPECT_EQ(std::pair(again.refill_units, again.token_units),
                      std::pair(params.refill_units, params.token_units))
                << count << "/" << period;
        }
    }
}

TEST(Quotas, AreReadAndWritten) {
    for (const char *text : {"60/h", "5/30s", "100/month", "1/7d"}) EXPECT_EQ(rate_text(quota_params(text)), text);
    EXPECT_EQ(quota_params("100/month").period_us, 0U);
    for (const char *bad : {"0/h", "0/month", "1.5/h", "4294967296/h", "1/year"}) {
        EXPECT_THROW(quota_params(bad), std::invalid_argument) << bad;
    }
}

TEST(Addresses, AreReadAndWritten) {
    EXPECT_EQ(address_text(*parse_address("::ffff:192.0.2.1")), "192.0.2.1");
    EXPECT_EQ(address_text(*parse_address("2001:DB8:0::1")), "2001:db8::1");
    EXPECT_EQ(subscriber_text(*parse_address("2001:db8::1")), "2001:db8::/64");
    EXPECT_EQ(subscriber_text(*parse_address("2001:0:a:bcd::1")), "2001:0:a:bcd::/64");
    EXPECT_EQ(subscriber_text(*parse_address("10.200.0.255")), "10.200.0.255");
    EXPECT_EQ(address_text(parse_network("10.1.255.3/17").first), "10.1.128.0");
    for (const char *bad : {"", "10.0.0", "10.0.0.0/", "10.0.0.0/-1", "::/129", "10.0.0.1:80"}) {
        EXPECT_THROW(parse_network(bad), std::invalid_argument) << bad;
    }
}

TEST(Names, AreTheSameOnEveryHost) {
    EXPECT_EQ(plan_id("abc"), 0xba7816bfU);
    EXPECT_EQ(plan_id(""), 0U);
    EXPECT_EQ(fingerprint_text(0x00a1b2c3d4e5f607), "00a1b2c3d4e5f607");
    EXPECT_EQ(method_named("patch"), shared::METHOD_PATCH);
    EXPECT_EQ(method_name(*method_named("M-SEARCH")), "M-SEARCH");
    EXPECT_EQ(method_name(shared::METHOD_PREFLIGHT), "OPTIONS");
}

} // namespace
} // namespace penstock
