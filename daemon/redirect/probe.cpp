// Tries a TCP connection to each of several hosts at once, and sends nothing on it.
#include "daemon/redirect/probe.h"

#include <cerrno>

#include "daemon/support/curl.h"

namespace penstock {
namespace {

constexpr long timeout_ms = 2000; // long enough to resend one lost SYN

// libcurl is used because its name lookups can time out. The scheme is "http" so that it starts no TLS.
CurlHandle connection_to(const Endpoint &endpoint) {
    const bool is_ipv6 = endpoint.host.find(':') != std::string::npos;
    const std::string url = "http://" + (is_ipv6 ? "[" + endpoint.host + "]" : endpoint.host);
    CurlHandle handle = new_transfer(url, timeout_ms);
    curl_easy_setopt(handle.get(), CURLOPT_PORT, static_cast<long>(endpoint.port));
    curl_easy_setopt(handle.get(), CURLOPT_PROXY, "");
    curl_easy_setopt(handle.get(), CURLOPT_CONNECT_ONLY, 1L);
    return handle;
}

Probe result_of(CURL *handle, CURLcode result) {
    if (result == CURLE_OK) return Probe::accepted;
    long error = 0;
    curl_off_t lookup_us = 0;
    curl_easy_getinfo(handle, CURLINFO_OS_ERRNO, &error);
    curl_easy_getinfo(handle, CURLINFO_NAMELOOKUP_TIME_T, &lookup_us);
    if (result == CURLE_COULDNT_RESOLVE_HOST || !lookup_us) return Probe::unresolved;
    return error == ECONNREFUSED ? Probe::refused : Probe::silent;
}

} // namespace

std::map<std::string, Probe> probe_all(const std::vector<HomeHost> &hosts) {
    if (hosts.empty()) return {};
    const CurlMulti multi = new_multi();
    std::vector<CurlHandle> handles;
    std::map<CURL *, std::string> urls;
    for (const HomeHost &host : hosts) {
        CURL *handle = handles.emplace_back(connection_to(host.endpoint)).get();
        urls[handle] = host.url;
        curl_multi_add_handle(multi.get(), handle);
    }
    for (int unfinished = 0; curl_multi_perform(multi.get(), &unfinished) == CURLM_OK && unfinished;) {
        curl_multi_poll(multi.get(), nullptr, 0, timeout_ms, nullptr);
    }
    std::map<std::string, Probe> results;
    int left = 0;
    while (const CURLMsg *message = curl_multi_info_read(multi.get(), &left)) {
        results[urls.at(message->easy_handle)] = result_of(message->easy_handle, message->data.result);
    }
    for (const CurlHandle &handle : handles) curl_multi_remove_handle(multi.get(), handle.get());
    return results;
}

} // namespace penstock
