// Refuses a TOML text that would exhaust the parser's memory or stack, before the parser sees it.
#pragma once

#include <filesystem>
#include <string_view>

namespace penstock {

// Throws PolicyError. Syntax errors are left to the parser.
void check_toml_bounds(std::string_view text, const std::filesystem::path &file);

} // namespace penstock
