// Checks a request's chunk extensions and trailers against the grammar of RFC 9112.
#include "daemon/http/chunk_syntax.h"

#include "daemon/http/fields.h"

namespace penstock {
namespace {

bool is_token_byte(char byte) { return is_alphanumeric_or("!#$%&'*+-.^_`|~", byte); }

bool is_text_byte(char byte) { return byte == '\t' || (static_cast<unsigned char>(byte) >= ' ' && byte != '\x7f'); }

} // namespace

bool ChunkSyntax::admits(shared::chunk_part part, char byte) {
    if (part == shared::CHUNK_SIZE || part == shared::CHUNK_EXTENSION) {
        state_ = in_size_line(byte);
    } else if (part == shared::CHUNK_TRAILER) {
        state_ = in_trailer(byte);
    } else if (part == shared::CHUNK_TRAILER_START && byte != '\r') {
        state_ = is_token_byte(byte) ? State::trailer_name : State::fault;
    } else {
        state_ = State::size; // penstock/chunks.h checks the other parts
    }
    return state_ != State::fault;
}

ChunkSyntax::State ChunkSyntax::in_size_line(char byte) const {
    using enum State;
    // A size, a name or a value may be followed by blanks, by another extension or, if `may_end`, by the line's end.
    auto after_part = [byte](State blanks, bool may_end) {
        if (is_blank(byte)) return blanks;
        if (byte == ';') return before_name;
        return byte == '\r' && may_end ? size : fault;
    };
    switch (state_) {
    case size:
        return is_token_byte(byte) ? size : after_part(after_size, true);
    case after_size:
        return after_part(after_size, true); // the RFC allows no blanks here, but some senders pad their sizes
    case before_name:
        if (is_blank(byte)) return before_name;
        return is_token_byte(byte) ? name : fault;
    case name:
        if (is_token_byte(byte)) return name;
        [[fallthrough]];
    case after_name:
        return byte == '=' ? before_value : after_part(after_name, state_ == name);
    case before_value:
        if (is_blank(byte)) return before_value;
        if (byte == '"') return quoted;
        return is_token_byte(byte) ? token : fault;
    case token:
        return is_token_byte(byte) ? token : after_part(after_value, true);
    case quoted:
        if (byte == '"') return closing_quote;
        if (byte == '\\') return escape;
        [[fallthrough]];
    case escape:
        return is_text_byte(byte) ? quoted : fault;
    default:
        return after_part(after_value, state_ == closing_quote);
    }
}

ChunkSyntax::State ChunkSyntax::in_trailer(char byte) const {
    using enum State;
    if (state_ == trailer_value) return is_text_byte(byte) || byte == '\r' ? trailer_value : fault;
    if (byte == ':') return trailer_value;
    return is_token_byte(byte) ? trailer_name : fault;
}

} // namespace penstock
