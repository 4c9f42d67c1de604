// Tokens and digests as people save and paste them.
#include "daemon/commands/token_input.h"

#include <gtest/gtest.h>

namespace penstock {
namespace {

using Tokens = std::vector<std::string>;

std::vector<ListRow> rows_of(const std::string &text) { return ListReader(token_list_format()).read(text + "\n"); }

Tokens tokens_in(const std::string &text) {
    Tokens tokens;
    for (const ListRow &row : rows_of(text)) tokens.push_back(token_in(row));
    return tokens;
}

TEST(TokenInput, DropsWhatSurroundsAToken) {
    for (const std::string text : {"c.abc=", "Bearer c.abc=", "bearer\tc.abc=", "Basic c.abc=", "'c.abc='", "c.abc=,,",
                                   "Authorization: Bearer c.abc=", R"("c.abc=")", R"("Bearer c.abc=";)",
                                   "\u201cc.abc=\u201d", "\ufeffc.abc=\u00a0"}) {
        EXPECT_EQ(tokens_in(text), Tokens{"c.abc="}) << text;
    }
}

TEST(TokenInput, KeepsThePunctuationOfRealTokens) {
    for (const std::string token : {"1|abc", "123:ABC-d_e", "//+a/b==", "a=b", "key-1", "acme-token", "a#b", "YQ=="}) {
        EXPECT_EQ(tokens_in(token), Tokens{token});
    }
    EXPECT_EQ(tokens_in(R"("#abc")"), Tokens{"#abc"});
}

TEST(TokenInput, SkipsCommentsAndAColumnsName) {
    for (const std::string first :
         {"# issued in May", "#abc", "token", "Tokens", "KEY", "API Key", "api_key", "apiKey", "X-API-Key", "secret",
          R"("access_token",)", "# a\n\nclient secret", "sep=;\ntoken"}) {
        EXPECT_EQ(tokens_in(first + "\nabc"), Tokens{"abc"}) << first;
    }
}

TEST(TokenInput, ReadsDigestsAsSha256sumPrintsThem) {
    const std::string hex = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    for (const std::string &text :
         {hex, hex + "  -", hex + " *a, b.txt", "BA7816BF" + hex.substr(8), "SHA-256\n" + hex}) {
        EXPECT_EQ(digest_in(rows_of(text).at(0)), sha256("abc")) << text;
    }
    for (const std::string &text :
         {hex.substr(1), hex + "0", "g" + hex.substr(1), "-" + hex.substr(1), hex + " acme", hex + ",acme"}) {
        EXPECT_THROW(digest_in(rows_of(text).at(0)), std::runtime_error) << text;
    }
}

TEST(TokenInput, ALineThatIsNoSingleTokenIsNamedButNotQuoted) {
    for (const std::string &bad :
         Tokens{"s3cret acme", "s3cret,acme", "s3cret;acme", "s3cret\tacme", R"("s3cret","acme")", ",s3cret",
                "\"s3cret", "s3cret\"", "s3cret'", "[s3cret]", "s3cret\x01", "API_KEY=s3cret", "token", "Bearer",
                "NULL", "-----", "1.23457E+15", "s3cret" + std::string(70'000, 'x')}) {
        try {
            tokens_in("good\n\n" + bad);
            ADD_FAILURE() << "accepted " << bad.substr(0, 40);
        } catch (const std::runtime_error &error) {
            EXPECT_NE(std::string(error.what()).find("line 3"), std::string::npos);
            EXPECT_EQ(std::string(error.what()).find("s3cret"), std::string::npos);
        }
    }
}

} // namespace
} // namespace penstock
