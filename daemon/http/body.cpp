// Finds where a request's or a response's body ends.
#include "daemon/http/body.h"

#include "penstock/chunks.h"

namespace penstock {

Body Body::counted(uint64_t length) {
    Body body;
    body.framing_ = {.left = length, .phase = length > 0 ? shared::PHASE_COUNTED : shared::PHASE_IDLE};
    return body;
}

Body Body::chunked() {
    Body body;
    body.framing_.phase = shared::PHASE_CHUNKED;
    return body;
}

Body Body::strictly_chunked() {
    Body body = chunked();
    body.strict_ = true;
    return body;
}

Body Body::to_close() {
    Body body;
    body.framing_.phase = shared::PHASE_TO_CLOSE;
    return body;
}

size_t Body::take(std::string_view bytes) {
    size_t used = 0;
    while (used < bytes.size() && !ended() && !faulty()) {
        if (size_t content = shared::skip_body(&framing_, bytes.size() - used)) {
            used += content;
            content_size_ += content;
        } else if (strict_ && !admits(bytes[used])) {
            framing_.phase = shared::PHASE_BROKEN;
        } else {
            shared::follow_chunk_byte(&framing_, bytes[used]);
            if (!faulty()) used++;
        }
    }
    return used;
}

// The follower takes any text after a size's padding and in a trailer. That text could be a request of its own to an
// app that reads chunks carelessly.
bool Body::admits(char byte) {
    bool is_control = static_cast<unsigned char>(byte) < ' ' || byte == '\x7f';
    if (is_control && byte != '\t' && byte != '\r' && byte != '\n') return false;

    if (framing_.chunk == shared::CHUNK_SIZE && byte == ' ') {
        within_ = Within::size_padding;
    } else if (framing_.chunk == shared::CHUNK_TRAILER_START && byte != '\r') {
        within_ = Within::trailer_name;
        return byte > ' ' && byte != ':';
    } else if (within_ == Within::size_padding && byte != ' ') {
        within_ = Within::other;
        return byte == ';' || byte == '\r';
    } else if (within_ == Within::trailer_name) {
        if (byte == ':') within_ = Within::other;
        return byte > ' ';
    }
    return true;
}

} // namespace penstock
