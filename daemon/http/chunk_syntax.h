// Holds a request's chunk extensions and trailers to the grammar of RFC 9112. The follower in penstock/chunks.h takes
// any text there, and an app could read such text in another way: an open quote, say, as running on past its line.
#pragma once

#include <cstdint>

#include "penstock/framing.h"

namespace penstock {

class ChunkSyntax {
public:
    // Call with each byte that is not content, and the part in which the follower stands before it.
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
