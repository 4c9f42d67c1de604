// Reads tokens, or their digests, from the rows of a list.
#include "daemon/commands/token_input.h"

#include <stdexcept>

#include "daemon/identity/names.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

constexpr std::string_view column_qualifiers[] = {"x",      "authorization", "auth",    "api",     "access", "bearer",
                                                  "client", "oauth",         "refresh", "license", "app"};
constexpr std::string_view column_names[] = {"token", "key",        "secret", "secretkey",     "tokenvalue",
                                             "value", "credential", "bearer", "authorization", "password",
                                             "jwt",   "sha256",     "digest", "hash",          "tokenhash"};

// What databases and scripts write where there is no token. Anybody could send these.
constexpr std::string_view absent_values[] = {"null", "(null)", "none", "nil", "nan", "n/a", "undefined", "\\n"};

// Such as "token", "apikeys" or "xauthtoken".
bool is_column_name(std::string_view letters) {
    const std::string_view singular = letters.substr(0, letters.size() - letters.ends_with('s'));
    return std::ranges::count(column_names, singular) ||
           std::ranges::any_of(column_qualifiers, [&](std::string_view word) {
               return letters.starts_with(word) && is_column_name(letters.substr(word.size()));
           });
}

// API_KEY=abc, as in a file of environment variables.
bool is_assignment(std::string_view text) {
    const std::size_t equals = text.find('=');
    if (equals > 64 || text.find_first_not_of('=', equals) == std::string_view::npos) return false;
    const std::string name = lower_cased(text.substr(0, equals));
    return is_column_name(split(name, "_-").back());
}

// 1.23457E+15, which a spreadsheet makes of a long number.
bool is_rounded_number(std::string_view text) {
    return text.find("E+") != std::string_view::npos && text.find('.') == 1 &&
           text.find_first_not_of("0123456789.E+") == std::string_view::npos;
}

// Why the text cannot be a token, or null if it can.
const char *fault_of(std::string_view text) {
    if (!std::ranges::all_of(text, [](unsigned char byte) { return byte > ' ' && byte <= '~'; })) {
        return "holds a blank or a character outside printable ASCII";
    }
    if (text.find_first_of(",;") != std::string_view::npos)
        return "holds a comma or a semicolon, as a table's row does";
    if (text.find_first_of("\"'`<[{(") == 0 || text.ends_with('\'')) return "has a stray quote or bracket";
    if (std::ranges::none_of(text, [](unsigned char byte) { return std::isalnum(byte); })) {
        return "has no letter or digit";
    }
    if (std::ranges::count(absent_values, lower_cased(text))) return "stands for a missing value";
    if (is_assignment(text)) return "has a variable's name before the token";
    return is_rounded_number(text) ? "is a number that a spreadsheet has rounded" : nullptr;
}

[[noreturn]] void refuse(const ListRow &row, const std::string &fault) {
    throw std::runtime_error("nothing was changed, since line " + std::to_string(row.line) + " " + fault);
}

std::string_view only_cell(const ListRow &row) {
    if (row.cells.empty()) refuse(row, row.problem);
    return row.cells.front();
}

std::string_view without_word(std::string_view text, std::string_view word) {
    const size_t blank = text.find_first_of(" \t");
    if (blank == std::string_view::npos || !equal_ignoring_case(text.substr(0, blank), word)) return text;
    return trimmed(text.substr(blank));
}

} // namespace

ListFormat token_list_format() { return {{"token"}, is_column_name}; }

std::string token_in(const ListRow &row) {
    std::string_view token = only_cell(row);
    for (const std::string_view word : {"Authorization:", "Bearer", "Basic"}) token = without_word(token, word);
    if (const char *fault = fault_of(token)) {
        refuse(row, std::string(fault) + "; give one token a line, or with --sha256 the digest of a token like that");
    }
    return std::string(token);
}

Sha256 digest_in(const ListRow &row) {
    const std::string_view text = only_cell(row);
    const std::optional<Sha256> digest = parse_sha256(text.substr(0, std::min(text.find("  "), text.find(" *"))));
    if (!digest) refuse(row, "is not a SHA-256 of 64 hexadecimal digits; leave out --sha256 if these are tokens");
    return *digest;
}

} // namespace penstock
