// The remedy for a name that is not known.
#pragma once

#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace penstock {

// `did you mean "x"?` if one of `known` is close to `given`, and otherwise a list to choose from.
std::string suggestion(std::string_view given, const std::vector<std::string_view> &known);

std::string suggestion(std::string_view given, std::ranges::view auto known) {
    const std::vector<std::string_view> names(known.begin(), known.end());
    return suggestion(given, names);
}

} // namespace penstock
