// What can stand at the start of a connection in place of an HTTP/1 request.
#pragma once

#include <optional>
#include <string_view>

#include "penstock/flow.h"

namespace penstock {

struct Opening {
    enum class Kind { undecided, http1, http2, tls, not_tls, proxy_header, malformed };

    Kind kind = Kind::undecided;
    size_t length = 0; // of a PROXY protocol header, HTTP/2's preface, or the records that hold a ClientHello
    std::optional<shared::address> source{}; // a proxy's own health check names none
};

Opening read_opening(std::string_view bytes, bool may_be_proxy_header);

bool begins_like_tls(std::string_view bytes);

// The length of the SETTINGS frame that follows HTTP/2's preface, if it is whole and safe to show to an HTTP/1 server.
// Otherwise 0.
size_t settings_frame_length(std::string_view bytes);

// Whether the app's first bytes are in `protocol`, which is TLS or HTTP/2. Nothing while they are too few to tell.
std::optional<bool> answers_in(shared::unmetered protocol, std::string_view bytes);

} // namespace penstock
