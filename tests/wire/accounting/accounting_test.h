// A running Penstock, and its counts of the requests that no limit decided.
#pragma once

#include <map>

#include <nlohmann/json.hpp>

#include "tests/support/wire_test.h"

namespace penstock::lab {

using Counts = std::map<std::string, std::uint64_t>;

class AccountingTest : public WireTest {
protected:
    void start(const std::string &top = "") {
        penstock.freeze_clock();
        penstock.start(top + "\n" + bucket_policy(100));
    }

    // Those of the object's members in `status` that are not 0.
    Counts counts(const std::string &object) const {
        Counts all = penstock.status().at(object);
        std::erase_if(all, [](const auto &count) { return count.second == 0; });
        return all;
    }

    void expect_counts(const std::string &object, const Counts &expected) const {
        if (!eventually([&] { return counts(object) == expected; })) EXPECT_EQ(counts(object), expected) << object;
    }

    bool warns(const std::string &part) const {
        return penstock.status().at("warnings").dump().find(part) != std::string::npos;
    }

    nlohmann::json events() const { return penstock.json({"events", "--since", "1h"}); }
};

} // namespace penstock::lab
