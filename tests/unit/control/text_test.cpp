// What operators type and read: keys, and text made safe to print. Also the form of saved balances.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/balances/snapshot_chunk.h"
#include "daemon/policy/names.h"
#include "daemon/support/printable.h"

namespace penstock {
namespace {

TEST(Printable, KeepsLettersAndEscapesWhatATerminalWouldObey) {
    EXPECT_EQ(printable("Müller 株式会社 🔋"), "Müller 株式会社 🔋");
    EXPECT_EQ(printable("a\x1b[2J\r\n\t\x7f"), R"(a\x1b[2J\x0d\x0a\x09\x7f)");
    EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)");         // a one-character CSI
    EXPECT_EQ(printable("\xe2\x80\xa8"), R"(\xe2\x80\xa8)"); // a line separator
    EXPECT_EQ(printable("\xc1\x81\xed\xa0\x80\xe2\x82"), R"(\xc1\x81\xed\xa0\x80\xe2\x82)");
}

RC_GTEST_PROP(Printable, LeavesNoControlByteAndChangesNothingTwice, (const std::string &text)) {
    const std::string once = printable(text);
    for (const unsigned char byte : once) RC_ASSERT(byte >= 0x20 && byte != 0x7f);
    RC_ASSERT(printable(once) == once);
}

std::vector<std::string> texts_meant(const std::vector<KeyPart> &per, std::string_view typed) {
    std::vector<std::string> texts;
    for (const auto &key : keys_meant({.per = per}, typed)) texts.emplace_back(key_name(key));
    return texts;
}

TEST(Keys, AreSpelledAsTheKernelSpellsThem) {
    using Texts = std::vector<std::string>;
    const KeyPart org{.kind = shared::PART_ORG}, device{.kind = shared::PART_CAPTURE};
    EXPECT_EQ(texts_meant({device, org}, "Dev-1 Acme  Inc").at(0), "dev-1 Acme  Inc");
    EXPECT_EQ(texts_meant({org, device}, "Acme Inc Dev-1").at(0), "Acme Inc dev-1");
    EXPECT_EQ(texts_meant({org}, "2001:DB8::7"), (Texts{"2001:DB8::7", "2001:db8::/64"}));
    const Texts suffixes{".json"};
    EXPECT_EQ(key_name(keys_meant({.per = {org, device}}, "a.json T7.json", suffixes).at(1)), "a.json t7");
    EXPECT_EQ(texts_meant({}, "global"), Texts{""});
    EXPECT_EQ(texts_meant({}, "acme"), Texts{});
    EXPECT_EQ(texts_meant({org, device}, "acme"), Texts{});
    EXPECT_EQ(texts_meant({device, device}, "a b c"), Texts{});
}

RC_GTEST_PROP(SnapshotChunk, GivesBackWhatWentIn, (const std::vector<std::tuple<std::string, __u64, __u8>> &entries)) {
    RC_PRE(entries.size() <= SnapshotChunk::balances_max);
    std::vector<SavedBalance> packed;
    SnapshotChunk chunk;
    for (const auto &[text, number, id] : entries) {
        const shared::params params{.capacity = id, .id = id};
        packed.push_back({make_key(id, shared::KEY_ADDRESS, text.c_str()), text, {params, {number, ~number}}});
        chunk.add(packed.back());
    }
    std::size_t count = 0;
    unpack_chunk(chunk.bytes(), [&](const SavedBalance &unpacked) {
        const SavedBalance &original = packed.at(count++);
        RC_ASSERT(shared::same_key(&unpacked.key, &original.key));
        RC_ASSERT(unpacked.long_name == original.long_name);
        RC_ASSERT(unpacked.counted.params.capacity == original.counted.params.capacity);
        RC_ASSERT(unpacked.counted.balance.spent == original.counted.balance.spent);
        RC_ASSERT(unpacked.counted.balance.time_us == original.counted.balance.time_us);
    });
    RC_ASSERT(count == packed.size());
}

} // namespace
} // namespace penstock
