// Refuses a TOML text that would exhaust the parser's memory or stack, before the parser sees it.
#include "daemon/policy/toml_bounds.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/policy/policy.h"

namespace penstock {
namespace {

// toml++ takes up to 250 bytes for a value. A policy with special_params_max entries needs 1,600,000 values.
constexpr std::size_t values_max = 2'000'000;
// toml++ recurses once for each part of a dotted key. It bounds the nesting of brackets by itself.
constexpr std::size_t key_parts_max = 32;

// The position of the last character of the string that begins at `at`.
std::size_t string_end(std::string_view text, std::size_t at) {
    const char quote = text[at];
    const bool is_multiline = text.substr(at, 3) == std::string(3, quote);
    const std::string delimiter(is_multiline ? 3 : 1, quote);
    for (at += delimiter.size(); at < text.size(); at++) {
        if (text[at] == '\\' && quote == '"') {
            at++;
        } else if (text[at] == quote && text.substr(at).starts_with(delimiter)) {
            // A multi-line string may end in quotes of its own, just before the closing three.
            return is_multiline ? std::min(text.find_first_not_of(quote, at), text.size()) - 1 : at;
        }
    }
    return text.size();
}

} // namespace

void check_toml_bounds(std::string_view text, const std::filesystem::path &file) {
    std::size_t values = 0;
    std::size_t key_parts = 1;
    std::string open_brackets;
    for (std::size_t at = 0; at < text.size(); at++) {
        const char c = text[at];
        if (c == '"' || c == '\'') at = string_end(text, at);
        if (c == '#') at = std::min(text.find('\n', at), text.size()) - 1;
        if (c == '[' || c == '{') open_brackets += c;
        if ((c == ']' || c == '}') && !open_brackets.empty()) open_brackets.pop_back();
        if (c == '=' || c == '.' || c == '[' || (c == ',' && open_brackets.ends_with('['))) values++;
        if (c == '=' || c == ',' || c == '\n') key_parts = 1;
        if (c == '.') key_parts++;
        if (values <= values_max && key_parts <= key_parts_max) continue;

        const unsigned line = 1 + std::ranges::count(text.substr(0, at), '\n');
        if (values > values_max) {
            throw PolicyError(file, line,
                              fmt::format("the policy has more than {} values; shorten its lists, or assign plans with "
                                          "`penstock plan set`",
                                          values_max));
        }
        throw PolicyError(file, line, fmt::format("a key nests too deeply; give it at most {} parts", key_parts_max));
    }
}

} // namespace penstock
