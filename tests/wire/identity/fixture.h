// A policy under which each response shows whose bucket it came from, and an identity service for it to ask.
#pragma once

#include "tests/support/issuer.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {

inline constexpr std::uint16_t SERVICE_PORT = 9000;
inline const std::string service_url = "http://127.0.0.1:9000";

inline Headers bearer(const std::string &token) { return {"Authorization: Bearer " + token}; }

// A member for a JSON object: claim_at("exp", 1h) is an expiry one hour from now.
inline std::string claim_at(const std::string &name, std::chrono::seconds from_now) {
    return '"' + name + "\":" + std::to_string(std::time(nullptr) + from_now.count());
}

class IdentityTest : public WireTest {
protected:
    static constexpr int by_address = 120, acme = 500, globex = 700, gold = 900; // capacities

    // `identity` is the inside of [identity], and any tables under it.
    static std::string policy(const std::string &identity, const std::string &top = "") {
        return top + "\n[identity]\n" + identity + R"(
            [limits.calls]
            per = "org"
            capacity = 120
            refill = "1/h"

            [limits.each_token]
            per = "token"
            capacity = 50
            refill = "1/h"

            [[routes]]
            match = ["/**"]
            limits = ["calls"]

            [[routes]]
            match = ["/per-token"]
            limits = ["each_token"]

            [plans.gold]
            calls = { capacity = 900, refill = "1/h" }

            [orgs.acme]
            limits.calls = { capacity = 500, refill = "1/h" }

            [orgs.globex]
            limits.calls = { capacity = 700, refill = "1/h" }
        )";
    }

    void start(const std::string &identity, const std::string &top = "") {
        penstock.freeze_clock();
        penstock.start(policy(identity, top));
    }

    Response call_with(const std::string &token, const std::string &path = "/") const {
        return connect().get(path, bearer(token));
    }
    std::int64_t bucket_of(const std::string &token) const { return call_with(token).limit(); }

    void add(const std::string &org, const std::string &tokens) const {
        penstock.run({"token", "add", "--org", org}, tokens);
    }
    std::string show(const std::string &token) const { return penstock.run({"token", "show"}, token); }

    // Whether a request with this token needs nothing from the daemon.
    bool kernel_knows(const std::string &token) const {
        const Totals before = penstock.totals();
        call_with(token);
        const Totals after = penstock.totals();
        return after.by_kernel == before.by_kernel + 1 && after.parked == before.parked;
    }
};

} // namespace penstock::lab
