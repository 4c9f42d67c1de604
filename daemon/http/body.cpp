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
    body.syntax_.emplace();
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
        } else if (syntax_ && !syntax_->admits(framing_.chunk, bytes[used])) {
            framing_.phase = shared::PHASE_BROKEN;
        } else {
            shared::follow_chunk_byte(&framing_, bytes[used]);
            if (!faulty()) used++;
        }
    }
    return used;
}

} // namespace penstock
