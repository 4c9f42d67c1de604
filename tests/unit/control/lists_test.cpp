// Lists as people and spreadsheets write them, with battery levels for an example.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/state/battery_report.h"
#include "daemon/support/printable.h"
#include "daemon/support/text_decoder.h"
#include "tests/unit/policy/samples.h"

namespace penstock {
namespace {

using namespace std::string_literals;

std::vector<ListRow> rows_of(const std::string &text) { return ListReader(battery_list_format()).read(text + "\n"); }

BatteryReport report_in(const std::string &text, const Policy &policy = {}) {
    return battery_report(rows_of(text).at(0), policy);
}

TEST(BatteryLine, IsReadAsPeopleAndSpreadsheetsWriteIt) {
    for (const char *line : {"dev-1 12.5", "DEV-1\t12.5", "dev-1,12.5", "dev-1, 12.5 %", "dev-1;12,5%", "dev-1   12.50",
                             R"("dev-1","12.5")", R"("dev-1","12,5")", "dev-1,12.5,,", "dev%2D1 12.5", "dev-1\t12,5",
                             R"("dev-1" 12,5)", "'dev-1' 12.5", "dev-1\u00a0;12,5\u00a0%"}) {
        const BatteryReport report = report_in(line);
        EXPECT_EQ(report.device, "dev-1") << line;
        EXPECT_EQ(report.percent, 12.5) << line;
    }
    EXPECT_EQ(report_in(R"("Hall 1, ""east""",15)").device, "hall%201,%20%22east%22");
}

TEST(BatteryLine, CommentsEmptyRowsAndAHeaderAreSkipped) {
    for (const char *line : {"# from the night shift", "#a 5", ",,", "device,percent", "DEVICE PERCENT",
                             "Device ID;Battery level (%)", R"("name","battery")"}) {
        EXPECT_TRUE(rows_of(line).empty()) << line;
    }
}

TEST(BatteryLine, IsRefusedRatherThanGuessedAt) {
    for (const char *line :
         {"dev-1",        "dev-1,",     ",12",        "dev-1 101",  "dev-1 -1",   "dev-1 low",         "dev-1 nan",
          "dev-1 12 13",  "dev-1,12,5", "dev-1;12;5", "dev-1 12%%", "\"dev-1 12", "dev\x1b 12",        "Hall 1,15",
          "Hall 1;15",    "Hall 1,",    "dev-1,,12",  "dev-1;,12",  "dev-1: 12",  "/devices/dev-1 12", "dev-1\",12",
          "\"dev\"-1 12", ".. 12"}) {
        EXPECT_THROW(report_in(line), std::invalid_argument) << line;
    }
}

TEST(BatteryLine, ANameLosesItsSuffixIfAPathsWould) {
    const auto guarding = [](const std::string &path) {
        return policy_of("strip_suffixes = ['.json']\n[limits.b]\nper = '{d}'\nmin_battery = 20\n"
                         "[[routes]]\nlimits = ['b']\nmatch = ['" +
                         path + "']");
    };
    EXPECT_EQ(report_in("T7.JSON 15", guarding("/{d}")).device, "t7");
    EXPECT_EQ(report_in("t7%2Ejson 15", guarding("/{d}/**")).device, "t7");
    EXPECT_EQ(report_in("t7.json 15", guarding("/{d}/state")).device, "t7.json");
    EXPECT_THROW(report_in(".json 15", guarding("/{d}")), std::invalid_argument);
}

RC_GTEST_PROP(BatteryLine, AnyTextGivesALevelInRangeOrAPrintableError, (const std::string &text)) {
    for (const ListRow &row : rows_of(text)) {
        try {
            const BatteryReport report = battery_report(row, {});
            RC_ASSERT(report.percent >= 0 && report.percent <= 100 && !report.device.empty());
        } catch (const std::invalid_argument &error) {
            RC_ASSERT(printable(error.what()) == error.what());
        }
    }
}

TEST(Lists, AreTheSameInEveryEncodingEvenByteByByte) {
    // U+010A holds the byte of a line feed, and U+1F50B takes two units.
    for (const std::string &bytes :
         {"\ufeff\r\n\u010a\U0001F50B 5"s, "\xff\xfe\r\0\n\0\x0a\x01\x3d\xd8\x0b\xdd \0\x35\0"s,
          "\xfe\xff\0\r\0\n\x01\x0a\xd8\x3d\xdd\x0b\0 \0\x35"s}) {
        TextDecoder decoder;
        ListReader reader(battery_list_format());
        for (const char byte : bytes) EXPECT_TRUE(reader.read(decoder.decode({&byte, 1})).empty());
        const ListRow row = reader.read(decoder.finish() + "\n").at(0);
        EXPECT_EQ(row.line, 2U);
        EXPECT_EQ(row.cells, (std::vector<std::string>{"\u010a\U0001F50B", "5"}));
    }
}

TEST(Lists, BrokenUtf16IsNotTakenForOtherText) {
    TextDecoder decoder;
    EXPECT_EQ(decoder.decode("\xff\xfex\0\x0b\xddy\0z"s), "x\xffy");
    EXPECT_EQ(decoder.finish(), "\xff");
}

} // namespace
} // namespace penstock
