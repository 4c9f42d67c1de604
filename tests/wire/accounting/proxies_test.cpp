// A proxy's callers that all share one address's bucket are warned of.
#include "tests/wire/accounting/accounting_test.h"

namespace penstock::lab {
namespace {

class SharedAddress : public AccountingTest, public testing::WithParamInterface<bool> {
protected:
    SharedAddress() { start("trusted_proxies = ['" + lab.client.ipv4() + "']"); }

    // Five callers, each with its own address in place of the '#'.
    void forward(const std::string &header) {
        Connection proxy = connect();
        for (char caller = '1'; caller <= '5'; caller++) {
            std::string line = header;
            std::ranges::replace(line, '#', caller);
            proxy.call(GetParam() ? via_daemon(get("/", {line})) : get("/", {line}));
        }
    }
};

TEST_P(SharedAddress, IsNotSuspectedOfAProxyThatNamesItsClients) {
    forward("X-Forwarded-For: 192.0.2.#");
    forward("X-Forwarded-For: 10.0.0.1, 192.0.2.#");
    EXPECT_FALSE(warns("X-Forwarded-For"));
}

TEST_P(SharedAddress, OfAProxyThatNamesNone) {
    forward("X-Real-IP: 192.0.2.#");
    EXPECT_TRUE(warns("5 requests from a trusted proxy named no client"));
    EXPECT_TRUE(warns("X-Forwarded-For"));
}

TEST_P(SharedAddress, OfABalancerThatAppendsItsOwn) {
    forward("X-Forwarded-For: 192.0.2.#,203.0.113.9");
    EXPECT_TRUE(warns("203.0.113.9"));
    EXPECT_TRUE(warns("trusted_proxies"));

    penstock.reload("trusted_proxies = ['" + lab.client.ipv4() + "', '203.0.113.9']\n" + bucket_policy(100));
    EXPECT_FALSE(warns("203.0.113.9"));
}

INSTANTIATE_TEST_SUITE_P(, SharedAddress, testing::Bool(),
                         [](const auto &test) { return test.param ? "InTheDaemon" : "InTheKernel"; });

} // namespace
} // namespace penstock::lab
