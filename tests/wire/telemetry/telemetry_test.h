// A running Penstock with a limit for each result, and a client that names its organisation in a header.
#pragma once

#include "tests/support/wire_test.h"

namespace penstock::lab {

inline bool holds(const std::string &text, const std::string &part) { return text.find(part) != std::string::npos; }

class TelemetryTest : public WireTest {
protected:
    std::string policy() const {
        return "trusted_proxies = ['" + lab.client.ipv4() + "']\n" + R"(
            identity.org_header = "X-Org"
            [limits]
            calls = { per = "org", capacity = 3, refill = "1/m" }
            roomy = { per = "org", capacity = 1000, refill = "1/s" }
            writes = { per = ["org", "{device}"], quota = "1/h", action = "flag" }
            [[routes]]
            match = ["/**"]
            limits = ["calls"]
            [[routes]]
            match = ["/roomy"]
            limits = ["roomy"]
            [[routes]]
            match = ["/devices/{device}"]
            limits = ["writes"]
            [[routes]]
            match = ["/secret"]
            deny = true
        )";
    }

    void start(const std::string &more = "") {
        penstock.freeze_clock();
        penstock.start(policy() + more);
    }

    // Returns the status of the last response.
    int send(const std::string &org, int count, const std::string &target = "/") {
        Connection client = connect();
        int status = 0;
        for (int i = 0; i < count; i++) status = client.get(target, {"X-Org: " + org}).status;
        return status;
    }
};

} // namespace penstock::lab
