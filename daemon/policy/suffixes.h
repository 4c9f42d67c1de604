// What `strip_suffixes` takes off the end of a path, for text that does not go through shared::match_route.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace penstock {

constexpr std::string_view any_extension = ".*";

// How many bytes `suffix` takes off the end of `segment`, which is in lower case.
std::size_t suffix_length(std::string_view segment, std::string_view suffix);

// A last segment as somebody typed it, without the longest suffix that ends it.
std::string without_suffix(std::string_view typed, std::span<const std::string> suffixes);

} // namespace penstock
