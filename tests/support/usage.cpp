// What a process holds.
#include "tests/support/usage.h"

#include <filesystem>
#include <sstream>

#include "tests/support/files.h"

namespace penstock::lab {

namespace {

std::filesystem::path folder_of(const Process &process) { return "/proc/" + std::to_string(process.pid()); }

} // namespace

std::size_t resident_bytes(const Process &process) {
    constexpr std::size_t SHADOW_MEMORY_BYTES = 1ULL << 43; // the address space that the sanitizer reserves, at least
    std::size_t mapped_pages = 0, resident_pages = 0;
    std::istringstream(read_file(folder_of(process) / "statm")) >> mapped_pages >> resident_pages;
    return mapped_pages * getpagesize() > SHADOW_MEMORY_BYTES ? 0 : resident_pages * getpagesize();
}

std::size_t open_sockets(const Process &process) {
    std::size_t count = 0;
    std::error_code closed_meanwhile;
    for (const auto &entry : std::filesystem::directory_iterator(folder_of(process) / "fd"))
        count += entry.is_socket(closed_meanwhile);
    return count;
}

} // namespace penstock::lab
