// What the tests of the control commands share: a proxy that names organisations, and a way to read the results.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/support/wire_test.h"

namespace penstock::lab {

using nlohmann::json;

inline const std::string database_path = "/var/lib/penstock/default.db";

inline testing::AssertionResult holds(const std::string &text, const std::string &part) {
    if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << '"' << part << "\" is not in:\n" << text;
}

// The limit "calls" on every path. Top-level keys go before it, and further tables after.
inline std::string org_policy(const std::string &params = "capacity = 100\nrefill = \"1/s\"",
                              const std::string &per = "\"org\"") {
    return "trusted_proxies = [\"198.18.0.0/16\"]\n[identity]\norg_header = \"X-Org\"\n[limits.calls]\nper = " + per +
           "\n" + params + "\n[[routes]]\nmatch = [\"/**\"]\nlimits = [\"calls\"]\n";
}

inline std::string slow_bucket(int capacity) { return "capacity = " + std::to_string(capacity) + "\nrefill = \"1/h\""; }

class ControlTest : public WireTest {
protected:
    ControlTest() { penstock.freeze_clock(); }

    // Gives the last response.
    Response call_as(const std::string &org, int times = 1, const std::string &path = "/") {
        Connection client = connect();
        Response last;
        for (int i = 0; i < times; i++) last = client.get(path, {"X-Org: " + org});
        return last;
    }

    json bucket(const std::string &key, const std::string &limit = "calls") {
        return penstock.json({"buckets", "--limit", limit, "--key", key}).at(0);
    }

    std::string warnings() { return penstock.status().at("warnings").dump(); }

    void expect_failure(int status, const Arguments &arguments, const std::string &cause) {
        const Outcome outcome = penstock.command(arguments);
        EXPECT_EQ(outcome.status, status) << outcome;
        EXPECT_TRUE(holds(outcome.err, cause));
        EXPECT_EQ(outcome.out, "");
    }
};

} // namespace penstock::lab
