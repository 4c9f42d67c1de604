// Recognises other routers' parameters, wildcards and regular expressions, which would be taken for plain names.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace penstock {

// What to write instead, if this segment of a route is in such a syntax. Real names pass, such as "$metadata",
// "Products(1)", "@me" and "jobs:cancel".
std::optional<std::string> foreign_syntax_remedy(std::string_view segment);

} // namespace penstock
