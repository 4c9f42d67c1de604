// A client's token and its bounds.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace penstock::client {

// penstock/ in $XDG_CACHE_HOME or ~/.cache; empty for a user who has neither.
std::filesystem::path user_cache_folder();

struct Options {
    std::string token; // sent as "Authorization: Bearer"; may be empty
    int retries = 5;
    int redirects = 5;
    std::chrono::seconds longest_wait{120}; // a refusal that asks for more is returned to the caller
    std::chrono::seconds connect_timeout{10};
    std::chrono::seconds longest_silence{120};
    std::size_t largest_body = 256 << 20;                     // Request::on_body has no limit
    std::filesystem::path cache_folder = user_cache_folder(); // empty: nothing is kept between runs
    std::filesystem::path ca_file;                            // empty: the system's authorities
};

} // namespace penstock::client
