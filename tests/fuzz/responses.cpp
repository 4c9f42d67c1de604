// Whatever response the kernel follows, the daemon and llhttp follow to the same end.
#include "penstock/chunks.h"
#include "penstock/response_head.h"
#include "tests/fuzz/differential.h"
#include "tests/fuzz/reference.h"
#include "tests/unit/http/driver.h"

namespace penstock::fuzz {
namespace {

// Follows a body as the kernel does, and returns the offset at which it stopped.
size_t follow_body(shared::framing &framing, std::string_view bytes, size_t at) {
    while (at < bytes.size() && framing.phase != shared::PHASE_IDLE && framing.phase != shared::PHASE_BROKEN) {
        size_t skipped = shared::skip_body(&framing, bytes.size() - at);
        if (skipped == 0) shared::follow_chunk_byte(&framing, bytes[at]);
        at += std::max<size_t>(skipped, 1);
    }
    return at;
}

void compare_with_llhttp(const shared::response_head &head, std::string_view bytes, size_t length) {
    Reference reference = read_with_llhttp(HTTP_RESPONSE, bytes);
    require(reference.head_length == head.end && reference.status == head.status, "a response's head, with llhttp");
    require(reference.content_length == head.body_length && reference.chunked == head.is_chunked,
            "a response's framing");
    // llhttp leaves it to its caller that these have no body, and refuses the padded chunk sizes that clients accept.
    if (head.status == 204 || head.status == 304 || length == 0 || (head.is_chunked && reference.length == 0)) return;
    require(reference.length == length, "where a response ends, with llhttp");
}

} // namespace

bool compare_response(std::string_view bytes) {
    Driver driver(
        {.pending = Filter::Pending{.rate_headers = our_rate_headers, .receipt = {.id = 4, .holds_slots = true}}});
    shared::text text{};
    text.length = bytes.copy(text.bytes, shared::TEXT_MAX);
    shared::response_head head{};
    if (!shared::read_response_head(&head, &text, 0) || shared::is_interim(&head)) {
        driver.app_sends(bytes);
        return false;
    }
    shared::framing framing{.phase = shared::PHASE_HEAD};
    shared::begin_body(&framing, &head);
    size_t length = follow_body(framing, bytes, head.end);
    bool ended = framing.phase == shared::PHASE_IDLE;
    compare_with_llhttp(head, bytes, ended ? length : 0);

    driver.app_sends(bytes.substr(0, length - 1));
    require(driver.responses_ended == 0, "where a response ends");
    driver.app_sends(bytes.substr(length - 1, 1));
    require(driver.filter.at_rest() == ended, "whether a response has ended");
    require((driver.framings_lost > 0) == (framing.phase == shared::PHASE_BROKEN),
            "whether a response can be followed");
    if (head.status == 101) return true;
    require(driver.statuses == std::vector<uint32_t>{head.status}, "the status");
    std::string with_rate_headers = std::string(bytes.substr(0, length)).insert(head.fields_at, our_headers);
    if (shared::keeps_own_rate_headers(&head)) {
        require(driver.filter.to_client == bytes.substr(0, length), "the app's own 429");
        return true;
    }
    require((driver.filter.to_client != with_rate_headers) == ((head.styles & our_rate_headers.styles) != 0),
            "the app's own rate headers");
    return true;
}

} // namespace penstock::fuzz
