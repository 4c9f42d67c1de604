// Reads tokens, or their digests, from a command's input as people save and paste them.
#include "daemon/identity/token_input.h"

#include "daemon/control/exchange.h"
#include "daemon/identity/names.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

[[noreturn]] void refuse(const InputLine &line, const std::string &fault) {
    throw std::runtime_error("nothing was changed, since line " + std::to_string(line.number) + " " + fault);
}

std::string_view unquoted(std::string_view text) {
    const bool quoted = text.size() > 2 && text.front() == text.back() && (text.front() == '"' || text.front() == '\'');
    return quoted ? text.substr(1, text.size() - 2) : text;
}

std::string_view without_word(std::string_view text, std::string_view word) {
    const size_t blank = text.find_first_of(" \t");
    if (blank == std::string_view::npos || !equal_ignoring_case(text.substr(0, blank), word)) return text;
    return trimmed(text.substr(blank));
}

} // namespace

// Empty for a comment.
std::string TokenInput::text_of(const InputLine &line) {
    if (line.too_long) refuse(line, "is longer than any token can be");
    std::string text = line.text;
    if (line.number == 1 && (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))) {
        is_utf16_ = true;
        text.erase(0, 2);
    }
    if (is_utf16_) std::erase(text, '\0'); // which leaves ASCII, if that is what it was
    const std::string_view content = trimmed(text);
    return content == "#" || content.starts_with("# ") ? "" : std::string(unquoted(content));
}

std::optional<std::string> TokenInput::token(const InputLine &line) {
    const std::string text = text_of(line);
    if (text.empty()) return std::nullopt;
    std::string_view token = text;
    for (const std::string_view word : {"Authorization:", "Bearer", "Basic"}) token = without_word(token, word);
    if (!std::ranges::all_of(token, [](unsigned char byte) { return byte > ' ' && byte <= '~'; })) {
        refuse(line, "holds a blank or a character outside printable ASCII; give one token a line, "
                     "or with --sha256 the digest of a token that really has one");
    }
    return std::string(token);
}

std::optional<Sha256> TokenInput::digest(const InputLine &line) {
    const std::string text = text_of(line);
    if (text.empty()) return std::nullopt;
    const std::string_view hex = std::string_view(text).substr(0, std::min(text.find("  "), text.find(" *")));
    const std::optional<Sha256> digest = parse_sha256(hex);
    if (!digest) {
        refuse(line, "is not a SHA-256 of 64 hexadecimal digits; leave out --sha256 if these are tokens");
    }
    return digest;
}

} // namespace penstock
