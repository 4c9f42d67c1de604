// Whole files, and where the programs and sources under test are.
#include "tests/support/files.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/sandbox.h"

namespace penstock::lab {

namespace {

std::filesystem::path build_folder() {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

} // namespace

std::string read_file(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
    std::ostringstream content;
    content << file.rdbuf();
    return content.str();
}

void write_file(const std::string &path, std::string_view content) {
    std::ofstream file(path, std::ios::binary);
    if (!(file << content << std::flush))
        throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

std::string built(const std::string &name) {
    const char *other_build = std::getenv("PENSTOCK_TEST_BUILD");
    return (other_build ? other_build : build_folder()) / name;
}

std::string in_tree(const std::string &path) {
    for (auto folder = build_folder(); folder.has_relative_path(); folder = folder.parent_path())
        if (exists(folder / "tests/support")) return folder / path;
    throw std::runtime_error("cannot find the sources above " + build_folder().string() + "; build inside the tree");
}

std::string scratch_path(const std::string &name) {
    if (!std::filesystem::exists(SCRATCH_FOLDER)) throw std::logic_error("scratch files need a Lab; make one first");
    return std::filesystem::path(SCRATCH_FOLDER) / name;
}

std::string scratch_file(const std::string &name, std::string_view content) {
    const std::filesystem::path path = scratch_path(name);
    create_directories(path.parent_path());
    write_file(path, content);
    return path;
}

} // namespace penstock::lab
