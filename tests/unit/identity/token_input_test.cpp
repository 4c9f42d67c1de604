// Tokens and digests as people save and paste them.
#include "daemon/identity/token_input.h"

#include <gtest/gtest.h>

#include "daemon/control/exchange.h"

namespace penstock {
namespace {

using namespace std::string_literals;

InputLine line(std::string text, size_t number = 1) { return {number, std::move(text), false}; }

TEST(TokenInput, DropsWhatSurroundsAToken) {
    for (const std::string text :
         {"c.abc=", "Bearer c.abc=", "bearer\tc.abc=", "Basic c.abc=", "Authorization: Bearer c.abc=", R"("c.abc=")"}) {
        EXPECT_EQ(TokenInput().token(line(text)), "c.abc=") << text;
    }
}

TEST(TokenInput, SkipsCommentsButNotTokensThatBeginAlike) {
    EXPECT_EQ(TokenInput().token(line("# issued in May")), std::nullopt);
    EXPECT_EQ(TokenInput().token(line("#abc")), "#abc");
    EXPECT_EQ(TokenInput().token(line("Bearer")), "Bearer");
}

TEST(TokenInput, ReadsUtf16AsPowerShellWritesIt) {
    TokenInput input;
    EXPECT_EQ(input.token(line("\xff\xfeo\0n\0e\0\r\0"s)), "one");
    EXPECT_EQ(input.token(line("\0t\0w\0o\0\r\0"s, 2)), "two");
    EXPECT_EQ(input.token(line("\0"s, 3)), std::nullopt);
}

TEST(TokenInput, ReadsDigestsAsSha256sumPrintsThem) {
    const std::string hex = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    for (const std::string &text : {hex, hex + "  -", hex + " *token.txt", "BA7816BF" + hex.substr(8)}) {
        EXPECT_EQ(TokenInput().digest(line(text)), sha256("abc")) << text;
    }
    for (const std::string &text :
         {hex.substr(1), hex + "0", "g" + hex.substr(1), "-" + hex.substr(1), hex + " acme"}) {
        EXPECT_THROW(TokenInput().digest(line(text)), std::runtime_error) << text;
    }
}

TEST(TokenInput, AnErrorNamesTheLineWithoutQuotingIt) {
    for (const InputLine &bad : {line("secret acme", 7), line("secret\x01", 7), InputLine{7, "secret", true}}) {
        try {
            TokenInput().token(bad);
            ADD_FAILURE() << "accepted " << bad.text;
        } catch (const std::runtime_error &error) {
            EXPECT_NE(std::string(error.what()).find("line 7"), std::string::npos);
            EXPECT_EQ(std::string(error.what()).find("secret"), std::string::npos);
        }
    }
}

} // namespace
} // namespace penstock
