// Which kernel releases are accepted.
#include <gtest/gtest.h>

#include "daemon/datapath/requirements.h"

namespace penstock {
namespace {

TEST(KernelRelease, SixOneAndLaterAreAccepted) {
    for (const char *release : {"6.1.0-18-amd64", "6.1", "6.12.9+bpo-amd64", "6.10-rc1", "7.0.0", "10.0+"}) {
        EXPECT_NO_THROW(require_supported_kernel(release)) << release;
    }
}

TEST(KernelRelease, EarlierOnesAreRefused) {
    for (const char *release : {"6.0.19", "5.15.0-91-generic", "4.19.0", "2.6.78", ""}) {
        EXPECT_THROW(require_supported_kernel(release), std::runtime_error) << release;
    }
}

} // namespace
} // namespace penstock
