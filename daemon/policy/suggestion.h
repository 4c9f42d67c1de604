// The remedy for a name that is not known.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace penstock {

// `did you mean "x"?` if one of `known` is close to `given`, and otherwise a list to choose from.
std::string suggestion(std::string_view given, std::span<const std::string_view> known);

} // namespace penstock
