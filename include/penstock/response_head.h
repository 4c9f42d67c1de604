// The kernel's parser of response heads. It reads only the status, the body's framing and the app's own rate headers.
#pragma once

#include "penstock/fields.h"
#include "penstock/framing.h"
#include "penstock/policy.h"

SHARED_BEGIN

struct response_head {
    __u64 body_length;
    __u32 status;
    __u32 fields_at, end; // in the text: after the status line, and after the head
    struct field field;
    __u8 styles; // of enum header_style: those of our headers that the app has set itself
    bool has_length, is_chunked, is_http_1_0;
} __attribute__((aligned(8)));

// Returns false if the field leaves the body's length in doubt.
INLINE bool read_response_field(struct response_head *head, const struct text *text) {
    const struct field *field = &head->field;
    if (NAME_IS(text, field, "content-length")) {
        __s64 length = read_decimal(text, field->value_at, field->value_length);
        if (length < 0 || head->has_length || head->is_chunked) return false;
        head->has_length = true;
        head->body_length = length;
    } else if (NAME_IS(text, field, "transfer-encoding")) {
        if (!VALUE_IS(text, field, "chunked") || head->has_length || head->is_chunked || head->is_http_1_0)
            return false;
        head->is_chunked = true;
    } else if (NAME_IS(text, field, "x-ratelimit-limit") || NAME_IS(text, field, "x-ratelimit-remaining") ||
               NAME_IS(text, field, "x-ratelimit-reset") || NAME_IS(text, field, "x-ratelimit-policy")) {
        head->styles |= STYLE_X_RATELIMIT;
    } else if (NAME_IS(text, field, "ratelimit") || NAME_IS(text, field, "ratelimit-policy")) {
        head->styles |= STYLE_IETF;
    }
    return true;
}

// Reads one batch of lines, and returns whether they were plain. Sets head->end if it reaches the head's end.
INLINE bool read_response_fields(struct response_head *head, const struct text *text) {
#pragma nounroll
    for (int line = 0; line < 2 * FIELDS_AT_ONCE; line++) {
        if (read_field(&head->field, text) != HEAD_PLAIN) return false;
        if (!head->field.name_length) {
            head->end = head->field.next_line;
            break;
        }
        if (!read_response_field(head, text)) return false;
    }
    return true;
}

GLOBAL_FUNC int read_further_response_fields(struct response_head *head, const struct text *text) {
    return head && text && read_response_fields(head, text);
}

// Reads the head at `at` of `text`, which must be followed by a zero byte. Returns whether it is whole and plain.
INLINE bool read_response_head(struct response_head *head, const struct text *text, __u32 at) {
    // Clients skip an empty line before a response, which some apps send after a body.
    if ((load_word(text_at(text, at)) & 0xffff) == LITERAL_WORD("\r\n", 0)) at += 2;
    if (at + sizeof("HTTP/1.1 200") > text->length) return false;
    __builtin_memset(head, 0, sizeof(*head));
    const char *line = text_at(text, at);
    head->is_http_1_0 = load_word(line) == LITERAL_WORD("HTTP/1.0", 0);
    if (!head->is_http_1_0 && load_word(line) != LITERAL_WORD("HTTP/1.1", 0)) return false;
    __u64 digits = load_word(line + 9) & 0xffffff;
    __u32 status = (digits & 15) * 100 + (digits >> 8 & 15) * 10 + (digits >> 16 & 15);
    int end = find_line_end(text, skip_printable(text, at));
    if (line[8] != ' ' || flag_range(digits, '0', '9') != 0x808080 || status < 100 ||
        (line[12] != ' ' && line[12] != '\r') || end < 0)
        return false;
    head->status = status;
    head->fields_at = head->field.next_line = end + 2;

    for (int line = 0; line < FIELDS_MAX; line += 2 * FIELDS_AT_ONCE) {
        if (!(line ? read_further_response_fields(head, text) : read_response_fields(head, text))) return false;
        if (head->end) return true;
    }
    return false;
}

INLINE bool is_interim(const struct response_head *head) { return head->status < 200 && head->status != 101; }

// An app that refuses a request by a limit of its own knows better than we do when to come back.
INLINE bool keeps_own_rate_headers(const struct response_head *head) { return head->status == 429 && head->styles; }

// Moves from PHASE_HEAD to what follows a final head.
INLINE void begin_body(struct framing *framing, const struct response_head *head) {
    framing->left = 0;
    framing->chunk = CHUNK_SIZE_START;
    if (head->status == 101) {
        framing->phase = framing->wants_upgrade ? PHASE_OPAQUE : PHASE_BROKEN;
    } else if (framing->head_only || head->status == 204 || head->status == 304) {
        framing->phase = PHASE_IDLE;
    } else if (head->is_chunked) {
        framing->phase = PHASE_CHUNKED;
    } else if (head->has_length) {
        framing->left = head->body_length;
        framing->phase = framing->left ? PHASE_COUNTED : PHASE_IDLE;
    } else {
        framing->phase = PHASE_TO_CLOSE;
    }
}

SHARED_END
