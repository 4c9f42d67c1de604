// Which redirect hosts are skipped, given what the probes found.
#include <gtest/gtest.h>

#include "daemon/redirect/host_watcher.h"

namespace penstock {
namespace {

using Urls = std::set<std::string>;

Urls skipped_after(const std::vector<Probe> &findings_of_b, const std::string &self = "") {
    HostRecords records;
    for (const Probe finding : findings_of_b) records.update({{"a", Probe::accepted}, {"b", finding}});
    return records.skipped(self);
}

TEST(HostRecords, AHostThatRefusesIsSkippedUntilItAccepts) {
    EXPECT_EQ(skipped_after({Probe::refused}), Urls{"b"});
    EXPECT_EQ(skipped_after({Probe::refused, Probe::silent, Probe::unresolved}), Urls{"b"});
    EXPECT_EQ(skipped_after({Probe::refused, Probe::accepted}), Urls{});
}

TEST(HostRecords, SilenceCountsOnlyFromAHostThatOnceAnswered) {
    EXPECT_EQ(skipped_after({Probe::silent, Probe::silent}), Urls{});
    EXPECT_EQ(skipped_after({Probe::accepted, Probe::silent}), Urls{"b"});
}

TEST(HostRecords, AFailedNameLookupSaysNothingOfTheHost) {
    EXPECT_EQ(skipped_after({Probe::accepted, Probe::unresolved}), Urls{});
}

TEST(HostRecords, AHostNeverSkipsItself) { EXPECT_EQ(skipped_after({Probe::refused}, "b"), Urls{}); }

TEST(HostRecords, NoneIsSkippedIfAllRefuse) {
    HostRecords records;
    records.update({{"a", Probe::accepted}, {"b", Probe::refused}, {"c", Probe::refused}});
    EXPECT_EQ(records.skipped(""), (Urls{"b", "c"}));
    records.update({{"b", Probe::refused}, {"c", Probe::refused}});
    EXPECT_EQ(records.skipped(""), Urls{});
}

} // namespace
} // namespace penstock
