// Policies as large as a file may be, in every shape, checked with 1 GiB of memory.
#include <gtest/gtest.h>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/unit/policy/samples.h"

namespace penstock::lab {
namespace {

constexpr std::size_t nearly_16_mib = (16 << 20) - 1024;

Outcome check_with_little_memory(const std::string &text) {
    Arguments command{built("penstock"), "check", "/dev/stdin"};
#if !__has_feature(address_sanitizer) // which reserves terabytes
    command.insert(command.begin(), {"prlimit", "--as=1073741824"});
#endif
    Process process(command);
    process.write(listeners + text);
    return process.finish(10 * patience());
}

void expect_short_error(const std::string &before, const std::string &piece, const std::string &after,
                        const std::string &words, std::size_t size = nearly_16_mib) {
    std::string filling = piece;
    while (filling.size() < size) filling += filling;
    filling.resize(size - size % piece.size());
    const Outcome outcome = check_with_little_memory(before + filling + after);
    SCOPED_TRACE(before + piece + after);
    EXPECT_EQ(outcome.status, 1);
    ASSERT_LT(outcome.err.size(), 1000U);
    EXPECT_NE(outcome.err.find(words), std::string::npos) << outcome.err;
}

TEST(HugePolicy, TooManyValuesAreRefusedBeforeTheyAreParsed) {
    expect_short_error("exempt = [", "1,", "]", "more than 2000000 values");
    expect_short_error("exempt = [", "{},\n", "]", "more than 2000000 values");
    expect_short_error("", "[[routes]]\n", "", "more than 2000000 values");
    expect_short_error("a = ['''#''''', \"\\\"\", '\\', ", "[],", "]", "more than 2000000 values");
}

TEST(HugePolicy, TheCostliestValuesThatAreParsedFit) {
    expect_short_error("exempt = [", "{a.a.a.a.a.a.a.a.a.a.a.a.a.a.a={}},", "]", "needs text", 4'350'000);
}

TEST(HugePolicy, DeepNestingIsRefused) {
    expect_short_error("[", "a.", "a]", "at most 32 parts");
    expect_short_error("a = ", "{a=", "", "depth", 3'000'000);
}

TEST(HugePolicy, ALongKeyOrTextIsNotEchoed) {
    expect_short_error("", "k", " = 1", "use at most 1024");
    expect_short_error("mode = '", "m ", "'", "enforce, observe");
    expect_short_error("[[routes]]\nlimits = []\nmatch = ['/:", "i", "']", "has the segment", 100'000);
    expect_short_error("[response]\nbody = '", ".", "'", "at most 1024", 100'000);
    expect_short_error("state_dir = '", "d", "'", "too long for a path", 100'000);
}

} // namespace
} // namespace penstock::lab
