// Finds the user's cache folder.
#include "client/options.h"

#include <cstdlib>

namespace penstock::client {
namespace {

std::filesystem::path folder_named_by(const char *variable) {
    const char *value = std::getenv(variable);
    return value ? value : "";
}

} // namespace

std::filesystem::path user_cache_folder() {
    if (const auto cache = folder_named_by("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "penstock";
    if (const auto home = folder_named_by("HOME"); home.is_absolute()) return home / ".cache" / "penstock";
    return {};
}

} // namespace penstock::client
