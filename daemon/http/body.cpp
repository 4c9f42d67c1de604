// Finds where a request's or a response's body ends.
#include "daemon/http/body.h"

#include "penstock/chunks.h"

namespace penstock {

Body Body::strictly_chunked() {
    Body body = chunked();
    body.syntax_.emplace();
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
