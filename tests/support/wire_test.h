// The usual fixture: a lab, an app on the server's port 8080, and a Penstock for the test to start.
//
//     TEST_F(WireTest, RefusesTheSecondRequest) {
//         penstock.freeze_clock();
//         penstock.start(bucket_policy(1));
//         Connection client = connect();
//         EXPECT_EQ(client.get("/").raw, with_rate_headers(response(), rate_headers(1, 0, 1, 1)));
//         EXPECT_EQ(client.get("/").status, 429);
//         EXPECT_EQ(app.request_count(), 1u);
//     }
#pragma once

#include <gtest/gtest.h>

#include "tests/support/app.h"
#include "tests/support/lab.h"
#include "tests/support/penstock.h"

namespace penstock::lab {

// One bucket, "calls", for each address on every path. Top-level keys go before it, and further tables after.
inline std::string bucket_policy(int capacity, const std::string &refill = "1/s") {
    return "[limits.calls]\nper = \"address\"\ncapacity = " + std::to_string(capacity) + "\nrefill = \"" + refill +
           "\"\n\n[[routes]]\nmatch = [\"/**\"]\nlimits = [\"calls\"]\n";
}

class WireTest : public testing::Test {
protected:
    Connection connect(const ConnectOptions &options = {}) const { return {lab.client, lab.server.at(), options}; }

    Lab lab;
    App app{lab.server};
    Penstock penstock{lab.server};
};

} // namespace penstock::lab
