// Follows the app's HTTP/1 response to one request, and adds the rate headers to it.
#pragma once

#include <string>
#include <string_view>

#include "daemon/http/body.h"
#include "penstock/verdict.h"

namespace penstock {

class Response {
public:
    enum class State {
        head, // interim responses may come first
        body,
        ended,
        switched, // what follows is another protocol
        lost,     // we cannot tell where the response ends
    };

    // What the request asked for, as far as that affects the framing of its response.
    struct Asked {
        bool head_only = false;
        bool upgrade = false;
        bool tunnel = false;
    };

    Response(const shared::rate_headers &rate_headers, Asked asked) : rate_headers_(rate_headers), asked_(asked) {}

    // Appends to `out` what the client is to get, and returns how many of `bytes` were used.
    size_t take(std::string_view bytes, std::string &out);
    // Call when the app has closed. Passes on an unfinished head.
    void cut_short(std::string &out);

    State state() const { return state_; }
    // The status of the final response; 0 until its head is whole.
    uint32_t status() const { return status_; }
    // The app has said that it will serve no further request.
    bool is_last() const { return is_last_; }
    bool switched_to_http2() const { return switched_to_http2_; }

private:
    size_t take_head(std::string_view bytes, std::string &out);
    void pass_head(std::string_view head, std::string &out);
    void append_with_rate_headers(std::string_view head, std::string &out) const;
    void give_up(std::string &out);

    shared::rate_headers rate_headers_;
    std::string unfinished_head_;
    Body body_;
    uint32_t status_ = 0;
    State state_ = State::head;
    Asked asked_;
    bool is_last_ = false;
    bool switched_to_http2_ = false;
};

} // namespace penstock
