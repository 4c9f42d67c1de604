// An absolute http or https URL, taken apart by libcurl.
#include "client/url.h"

#include "client/message.h"

#include <curl/curl.h>

#include <memory>

namespace penstock::client {
namespace {

class Parts {
public:
    explicit Parts(const std::string &url) { set(CURLUPART_URL, url); }

    void set(CURLUPart part, const std::string &value) { check(curl_url_set(handle_.get(), part, value.c_str(), 0)); }

    std::string get(CURLUPart part) const {
        char *value = nullptr;
        check(curl_url_get(handle_.get(), part, &value, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0));
        const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
        return value;
    }

private:
    static void check(CURLUcode code) {
        if (code == CURLUE_OK) return;
        throw Error(std::string("not a URL like https://host/path: ") + curl_url_strerror(code));
    }

    std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle_{curl_url(), curl_url_cleanup};
};

} // namespace

Url::Url(const std::string &text) {
    const Parts parts(text);
    const std::string scheme = parts.get(CURLUPART_SCHEME);
    if (scheme != "http" && scheme != "https") throw Error("a URL must begin with http:// or https://");
    text_ = parts.get(CURLUPART_URL);
    origin_ = scheme + "://" + parts.get(CURLUPART_HOST) + ":" + parts.get(CURLUPART_PORT);
    path_ = parts.get(CURLUPART_PATH);
}

Url Url::follow(const std::string &location) const {
    Parts parts(text_);
    parts.set(CURLUPART_URL, location);
    return Url(parts.get(CURLUPART_URL));
}

Url Url::at(const Url &other) const {
    Parts parts(text_);
    const Parts others(other.text_);
    for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) parts.set(part, others.get(part));
    return Url(parts.get(CURLUPART_URL));
}

} // namespace penstock::client
