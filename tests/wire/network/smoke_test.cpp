// One pass through every part of the packet path. This is what runs on the oldest kernel for each change.
#include "tests/wire/network/network_test.h"

namespace penstock::lab {
namespace {

using Smoke = NetworkTest;

TEST_F(Smoke, StampsRefusesSplitsAndRejoinsInBothFamilies) {
    start();
    crowd(*this, 2, [](Caller &caller) { caller.mix(60, Path::kernel); });
    EXPECT_EQ(penstock.totals().by_daemon, 0u);

    mix_on_both_paths(2, 60);
    EXPECT_GT(penstock.totals().rejoins, 0u);
    EXPECT_TRUE(eventually([&] { return penstock.entries("flows") == 0; }));
    EXPECT_EQ(penstock.stop(), 0);
}

TEST_F(Smoke, SurvivesLossWithOffloadsOff) {
    offloads = Offloads::off;
    start();
    hasten_retransmission(lab);
    drop_in_router({random_loss(3)});
    mix_on_both_paths(4, 25);
}

} // namespace
} // namespace penstock::lab
