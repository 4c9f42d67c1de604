// What `strip_suffixes` takes off the end of a path, for text that does not go through shared::match_route.
#include "daemon/policy/suffixes.h"

#include "daemon/support/strings.h"

namespace penstock {

std::size_t suffix_length(std::string_view segment, std::string_view suffix) {
    if (suffix != any_extension) return segment.ends_with(suffix) ? suffix.size() : 0;
    const std::size_t dot = segment.rfind('.');
    return dot == std::string_view::npos || dot == 0 ? 0 : segment.size() - dot;
}

std::string without_suffix(std::string_view typed, std::span<const std::string> suffixes) {
    std::string segment;
    for (std::size_t at = 0; at < typed.size(); at++) {
        const bool is_escaped_dot = typed[at] == '%' && equal_ignoring_case(typed.substr(at, 3), "%2e");
        segment += is_escaped_dot ? '.' : typed[at];
        if (is_escaped_dot) at += 2;
    }
    const std::string lower = lower_cased(segment);
    std::size_t longest = 0;
    for (const std::string &suffix : suffixes) longest = std::max(longest, suffix_length(lower, suffix));
    return segment.substr(0, segment.size() - longest);
}

} // namespace penstock
