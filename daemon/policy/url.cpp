// The parts of a URL in the policy.
#include "daemon/policy/url.h"

#include <curl/curl.h>

#include <memory>

#include "daemon/support/strings.h"

namespace penstock {

Endpoint PolicyUrl::endpoint(std::uint16_t default_port) const {
    return {host.starts_with('[') ? host.substr(1, host.size() - 2) : host, port.value_or(default_port)};
}

std::optional<PolicyUrl> parse_policy_url(const std::string &text) {
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle(curl_url(), curl_url_cleanup);
    if (curl_url_set(handle.get(), CURLUPART_URL, text.c_str(), CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK) {
        return std::nullopt;
    }
    const auto part = [&](CURLUPart which, unsigned flags = 0) {
        char *found = nullptr;
        curl_url_get(handle.get(), which, &found, flags);
        std::string copy = found ? found : "";
        curl_free(found);
        return copy;
    };
    PolicyUrl url{.scheme = part(CURLUPART_SCHEME),
                  .user = part(CURLUPART_USER, CURLU_URLDECODE),
                  .password = part(CURLUPART_PASSWORD, CURLU_URLDECODE),
                  .host = lower_cased(part(CURLUPART_HOST)),
                  .port = parse_number<std::uint16_t>(part(CURLUPART_PORT)),
                  .path = part(CURLUPART_PATH),
                  .has_query_or_fragment = text.find_first_of("?#") != std::string::npos};
    if (url.path == "/") url.path.clear();
    if (url.host.empty() || url.port == 0) return std::nullopt;
    return url;
}

} // namespace penstock
