// One request and its response, over connections that libcurl keeps open. Nothing is followed or repeated here.
#pragma once

#include "client/message.h"
#include "client/options.h"
#include "client/url.h"

#include <curl/curl.h>

#include <memory>

namespace penstock::client {

class Transport {
public:
    explicit Transport(Options options);

    // Sends `request` to `url`, in place of its own. Throws Unreachable, Interrupted or Error.
    Response exchange(const Request &request, const Url &url);

private:
    template <typename Value>
    void set(CURLoption option, Value value);
    void set_bounds();
    void set_method_and_body(const Request &request);

    Options options_;
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_;
};

} // namespace penstock::client
