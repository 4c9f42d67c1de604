// The demo and the benchmark run to their ends. Each checks what it shows; no speed is asserted.
#include <filesystem>

#include <gtest/gtest.h>

#include "tests/support/lab.h"

namespace penstock::lab {
namespace {

class Tools : public testing::Test {
protected:
    Outcome run_module(const std::string &name, const Arguments &arguments = {}) {
        const std::string build = std::filesystem::path(built("penstock")).parent_path();
        Arguments command{"env", "--chdir", in_tree(""), "/usr/bin/python3", "-B", "-m", name, "--build", build};
        command.insert(command.end(), arguments.begin(), arguments.end());
        return lab.client.start(command).finish(5 * patience());
    }

    Lab lab;
};

TEST_F(Tools, TheDemoShowsWhatItClaims) {
    const Outcome outcome = run_module("tools.demo");
    EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(Tools, TheBenchmarkWritesItsResultsIntoThePage) {
    // The benchmark hides /run, where the scratch folder is.
    const std::string page = built("tests/performance.md");
    write_file(page, read_file(in_tree("docs/performance.md")));
    const Outcome outcome = run_module("tools.bench", {"refused", "--rounds", "1", "--write", page});
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_NE(read_file(page).find("| Refused, against the peer |"), std::string::npos);
    EXPECT_NE(read_file(page).find("## Method"), std::string::npos);
    EXPECT_NE(read_file(built("tests/performance.svg")).find(">Refused<"), std::string::npos);
}

} // namespace
} // namespace penstock::lab
