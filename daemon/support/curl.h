// Owners for libcurl's handles, set up for use in the daemon's threads.
#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>

namespace penstock {

template <auto release>
struct Releaser {
    void operator()(auto *resource) const { release(resource); }
};

using CurlHandle = std::unique_ptr<CURL, Releaser<curl_easy_cleanup>>;
using CurlMulti = std::unique_ptr<CURLM, Releaser<curl_multi_cleanup>>;

inline CurlMulti new_multi() {
    [[maybe_unused]] static const CURLcode once = curl_global_init(CURL_GLOBAL_DEFAULT);
    return CurlMulti(curl_multi_init());
}

inline CurlHandle new_transfer(const std::string &url, long timeout_ms) {
    CurlHandle handle(curl_easy_init());
    curl_easy_setopt(handle.get(), CURLOPT_URL, url.c_str());
    curl_easy_setopt(handle.get(), CURLOPT_TIMEOUT_MS, timeout_ms);
    curl_easy_setopt(handle.get(), CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle.get(), CURLOPT_QUICK_EXIT, 1L); // a name lookup that hangs is left behind, not waited for
    return handle;
}

} // namespace penstock
