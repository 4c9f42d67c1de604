// Whole files, and where the programs and sources under test are.
#pragma once

#include <string>
#include <string_view>

namespace penstock::lab {

std::string read_file(const std::string &path);
void write_file(const std::string &path, std::string_view content);

// built("penstockd") is the one that was built with this test program, or the one in PENSTOCK_TEST_BUILD.
std::string built(const std::string &name);

// in_tree("examples/nest.toml") is that file's absolute path.
std::string in_tree(const std::string &path);

// Writes a file in the running Lab's own folder and returns its path. A name may have folders in it.
std::string scratch_file(const std::string &name, std::string_view content);
std::string scratch_path(const std::string &name);

} // namespace penstock::lab
