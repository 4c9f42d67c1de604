// Checks a request's chunk extensions and trailers against the grammar of RFC 9112. The parser in penstock/chunks.h
// accepts any text there, but an app might not skip it as we do: it could let an unclosed quote run past the line's
// end.
#pragma once

#include <cstdint>

#include "penstock/framing.h"

namespace penstock {

class ChunkSyntax {
public:
    // Call with each byte that is not chunk data. `part` is where the parser in penstock/chunks.h is before that byte.
    bool admits(shared::chunk_part part, char byte);

private:
    // What the last byte was part of.
    enum class State : uint8_t {
        size,
        after_size, // blanks
        before_name,
        name,
        after_name,
        before_value,
        token,
        quoted,
        escape,
        closing_quote,
        after_value,
        trailer_name,
        trailer_value,
        fault,
    };

    State in_size_line(char byte) const;
    State in_trailer(char byte) const;

    State state_ = State::size;
};

} // namespace penstock
