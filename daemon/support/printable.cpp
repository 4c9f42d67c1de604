// Makes users' text safe for logs and terminals.
#include "daemon/support/printable.h"

#include <bit>

namespace penstock {
namespace {

bool is_harmless(char32_t code) {
    const bool controls = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    const bool rearranges = code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
                            (code >= 0x2066 && code <= 0x2069);
    const bool is_character = code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return is_character && !controls && !rearranges;
}

// The length of the first character of `text` if it may be shown, and otherwise 0.
std::size_t harmless_length(std::string_view text) {
    const auto first = static_cast<unsigned char>(text.front());
    if (first < 0x80) return is_harmless(first) ? 1 : 0;

    const std::size_t length = std::countl_one(first);
    if (length < 2 || length > 4 || length > text.size()) return 0;
    char32_t code = first & (0x7f >> length);
    for (const unsigned char byte : text.substr(1, length - 1)) {
        if (std::countl_one(byte) != 1) return 0;
        code = code << 6 | (byte & 0x3f);
    }
    constexpr char32_t least_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    return code >= least_of_length[length] && is_harmless(code) ? length : 0;
}

} // namespace

std::string printable(std::string_view text) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
        if (const std::size_t length = harmless_length(text)) {
            result += text.substr(0, length);
            text.remove_prefix(length);
        } else {
            const auto byte = static_cast<unsigned char>(text.front());
            result += {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
            text.remove_prefix(1);
        }
    }
    return result;
}

} // namespace penstock
