// A fixture whose tests run twice: with heads that the kernel can read, and with heads that only the daemon can.
#pragma once

#include "tests/support/wire_test.h"

namespace penstock::lab {

enum class Path : std::uint8_t { kernel, daemon };

class BothPaths : public WireTest, public testing::WithParamInterface<Path> {
protected:
    std::string on_path(const std::string &request) const {
        return GetParam() == Path::daemon ? via_daemon(request) : request;
    }

    void start(const std::string &policy) {
        penstock.freeze_clock();
        penstock.start(policy);
    }

    // A connection on which a bucket of one has just been spent.
    Connection drained(const std::string &more_policy = "") {
        start(bucket_policy(1) + more_policy);
        Connection client = connect();
        EXPECT_EQ(client.get("/").status, 200);
        return client;
    }

    // What a bucket of one at 1/s gives.
    const std::string last_rate_headers = rate_headers(1, 0, 1, 1), the_429 = refusal(1, last_rate_headers);
};

// Of a bucket of 100 at 1/s.
inline std::string rate_headers_after(int requests) { return rate_headers(100, 100 - requests, requests, 100); }

inline const std::string chunked = "Transfer-Encoding: chunked";

#define RUN_ON_BOTH_PATHS(Fixture)                                                                                     \
    INSTANTIATE_TEST_SUITE_P(, Fixture, testing::Values(Path::kernel, Path::daemon),                                   \
                             [](const auto &test) { return test.param == Path::kernel ? "kernel" : "daemon"; })

} // namespace penstock::lab
