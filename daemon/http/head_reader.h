// Collects one HTTP/1 request head as its bytes arrive, and checks it.
#pragma once

#include <llhttp.h>

#include "daemon/http/head.h"

namespace penstock {

class HeadReader {
public:
    enum class State { unfinished, whole, malformed, too_large };

    HeadReader();

    // Returns how many of `bytes` belong to the head. Call it only while the head is unfinished.
    size_t take(std::string_view bytes);

    State state() const { return state_; }
    Head &head() { return head_; }

private:
    bool check(size_t from, bool is_last);
    bool check_method(size_t from);
    bool check_request_line();
    bool parse(std::string_view bytes);
    bool read_fields();

    Head head_;
    llhttp_t parser_{};
    size_t parsed_ = 0; // 0 until the method is whole
    bool request_line_checked_ = false;
    State state_ = State::unfinished;
};

} // namespace penstock
