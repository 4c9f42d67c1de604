// Recognises a connection's opening (its first bytes): HTTP/1, HTTP/2's preface, TLS or a PROXY protocol header.
#pragma once

#include <optional>
#include <string_view>

#include "penstock/address.h"

namespace penstock {

struct Opening {
    enum class Kind { undecided, http1, http2, tls, not_tls, proxy_header, malformed };

    Kind kind = Kind::undecided;
    size_t length = 0; // of a PROXY protocol header, HTTP/2's preface, or the records that hold a ClientHello
    std::optional<shared::address> source{}; // from a PROXY header; a proxy's own health check has none
};

Opening read_opening(std::string_view bytes, bool may_be_proxy_header);

bool begins_like_tls(std::string_view bytes);

// The length of the SETTINGS frame that follows HTTP/2's preface, if it is whole and safe to show to an HTTP/1 server.
// Otherwise 0.
size_t settings_frame_length(std::string_view bytes);

// Whether a server's first bytes are in that protocol. These return nothing while the bytes are too few to tell.
std::optional<bool> is_tls_answer(std::string_view bytes);
std::optional<bool> is_http2_answer(std::string_view bytes);

} // namespace penstock
