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
    // For a request, whose size lines and trailers must leave the app no second way to read them.
    static Body strictly_chunked();
    static Body to_close();

    // Returns how many of `bytes` belong to the body. At a fault, those before it.
    size_t take(std::string_view bytes);

    bool ended() const { return framing_.phase == shared::PHASE_IDLE; }
    bool faulty() const { return framing_.phase == shared::PHASE_BROKEN; }

private:
    shared::framing framing_{};
    std::optional<ChunkSyntax> syntax_; // if strict
};

} // namespace penstock
