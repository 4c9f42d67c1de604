// Reads the small files that a policy names.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace penstock {

// The bytes of a file opened with `flags`, or nothing if there are more than `size_max`. Throws std::system_error,
// whose message begins with `attempt`.
std::optional<std::string> read_at_most(const std::filesystem::path &file, int flags, std::size_t size_max,
                                        const std::string &attempt);

// In UTF-8, without a byte order mark. Throws std::system_error, also for a file over 1 MiB.
std::string read_small_file(const std::filesystem::path &file);

// A password, without blanks or a line end around it. Throws unless the file is one line.
std::string read_secret(const std::filesystem::path &file);

} // namespace penstock
