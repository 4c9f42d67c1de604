// Finds where a request's or a response's body ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "daemon/http/chunk_syntax.h"
#include "penstock/framing.h"

namespace penstock {

class Body {
public:
    static Body counted(uint64_t length);
    static Body chunked();
    // Also checks the grammar of chunk extensions and trailers, so that the app cannot find the end of a request's body
    // at another place than we do.
    static Body strictly_chunked();
    static Body to_close();

    // Returns how many of `bytes` belong to the body. After a syntax error, that is the bytes before the error.
    size_t take(std::string_view bytes);

    bool ended() const { return framing_.phase == shared::PHASE_IDLE; }
    bool faulty() const { return framing_.phase == shared::PHASE_BROKEN; }

private:
    shared::framing framing_{};
    std::optional<ChunkSyntax> syntax_; // only for strictly_chunked()
};

} // namespace penstock
