// What can stand at the start of a connection in place of an HTTP/1 request.
#pragma once

#include <optional>
#include <string_view>

#include "penstock/address.h"

namespace penstock {

struct Opening {
    enum class Kind { undecided, http1, http2, tls, proxy_header, malformed };

    Kind kind = Kind::undecided;
    // Of a PROXY protocol header. A proxy's own health check names no source.
    size_t length = 0;
    std::optional<shared::address> source{};
};

Opening read_opening(std::string_view bytes, bool may_be_proxy_header);

} // namespace penstock
