// Reads the small files that a policy names.
#pragma once

#include <filesystem>
#include <string>

namespace penstock {

// In UTF-8, without a byte order mark. Throws std::system_error, also for a file over 1 MiB.
std::string read_small_file(const std::filesystem::path &file);

// A password, without blanks or a line end around it. Throws unless the file is one line.
std::string read_secret(const std::filesystem::path &file);

} // namespace penstock
