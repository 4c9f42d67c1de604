// The kernel's parser of request heads. It is strict: whatever servers might read in different ways is left to the
// daemon.
#pragma once

#include "penstock/flow.h"
#include "penstock/reply.h"
#include "penstock/target.h"

SHARED_BEGIN

enum { HOST_MAX = 256 };

// Spans are of the head's text, and empty for what is absent.
struct request_head {
    __u64 body_length;
    __u32 length, path_end;
    struct span target, host, token, origin;
    struct span org, connection, forwarded_for; // trust only from a trusted proxy; forwarded_for is the last line
    struct field field;
    __u8 forwarded_lines;
    enum persistence persistence;
    bool is_http_1_0, needs_daemon, token_in_query;
    bool has_length, has_authorization, has_connection, has_upgrade;
    bool connection_upgrades, expects_continue, asks_for_method;
} __attribute__((aligned(8)));

// Returns the length of the method and its space, or 0.
INLINE __u32 read_method(struct normal_form *form, __u64 word) {
#define TRY_METHOD(name)                                                                                               \
    if (first_bytes(word, sizeof(#name)) == LITERAL_WORD(#name " ", 0)) {                                              \
        form->method = METHOD_##name;                                                                                  \
        return sizeof(#name);                                                                                          \
    }
    TRY_METHOD(GET)
    TRY_METHOD(POST)
    TRY_METHOD(PUT)
    TRY_METHOD(PATCH)
    TRY_METHOD(DELETE)
    TRY_METHOD(HEAD)
    TRY_METHOD(OPTIONS)
#undef TRY_METHOD
    return 0;
}

INLINE int read_request_line(struct request_head *head, struct normal_form *form, const struct policy *policy,
                             const struct text *text) {
    __u32 target_at = read_method(form, load_word(text->bytes));
    if (!target_at || target_at > text->length) return HEAD_LENGTH_UNKNOWN;
    int end = find_line_end(text, skip_printable(text, 0));
    if (end < 0) return end == LINE_UNFINISHED ? HEAD_UNFINISHED : HEAD_LENGTH_UNKNOWN;

    __u32 target_end = end - (sizeof(" HTTP/1.1") - 1);
    if ((int)target_end <= (int)target_at || *text_at(text, target_end) != ' ') return HEAD_LENGTH_UNKNOWN;
    __u64 version = load_word(text_at(text, target_end + 1));
    head->is_http_1_0 = version == LITERAL_WORD("HTTP/1.0", 0);
    if (!head->is_http_1_0 && version != LITERAL_WORD("HTTP/1.1", 0)) return HEAD_LENGTH_UNKNOWN;
    head->persistence = head->is_http_1_0 ? PERSISTENCE_CLOSE : PERSISTENCE_IMPLIED;
    head->target.at = target_at;
    head->target.length = target_end - target_at;
    head->field.next_line = end + 2;

    head->path_end = target_at;
    head->needs_daemon =
        !read_path(&form->path, text, &head->path_end) ||
        (head->path_end != target_end && !read_query(policy, text, head->path_end, target_end, &head->token));
    head->token_in_query = head->token.length != 0;
    return HEAD_PLAIN;
}

// Stores the field's value, less its first `skipped` bytes, in `span`. A repeated or padded field needs the daemon.
INLINE void keep_once(struct request_head *head, struct span *span, const struct text *text, __u32 skipped) {
    const struct field *field = &head->field;
    head->needs_daemon |= span->length || !is_trimmed(text, field->value_at + skipped, field->value_length - skipped);
    span->at = field->value_at + skipped;
    span->length = field->value_length - skipped;
}

// The same check for a field whose value is not kept.
INLINE void check_once(struct request_head *head, bool *seen, const struct text *text) {
    head->needs_daemon |= *seen || !is_trimmed(text, head->field.value_at, head->field.value_length);
    *seen = true;
}

INLINE void read_authorization(struct request_head *head, const struct text *text) {
    check_once(head, &head->has_authorization, text);
    __u32 at = head->field.value_at;
    __u32 scheme = BEGINS(text, at, "bearer") ? 6 : BEGINS(text, at, "basic") ? 5 : 0;
    if (!scheme) return;
    if (*text_at(text, at + scheme) == ' ') {
        keep_once(head, &head->token, text, scheme + 1);
    } else {
        head->needs_daemon = true;
    }
}

GLOBAL_FUNC int read_connection_field(struct request_head *head, const struct text *text) {
    if (!head || !text) return 0;
    const struct field *field = &head->field;
    check_once(head, &head->has_connection, text);
    if (VALUE_IS(text, field, "keep-alive")) {
        if (head->is_http_1_0) head->persistence = PERSISTENCE_STATED;
    } else if (VALUE_IS(text, field, "close")) {
        head->persistence = PERSISTENCE_CLOSE;
    } else if (VALUE_IS(text, field, "upgrade") || VALUE_IS(text, field, "keep-alive, upgrade")) {
        head->connection_upgrades = true;
        head->needs_daemon |= head->is_http_1_0;
    } else {
        head->needs_daemon = true;
    }
    return 0;
}

// Sets wants_stream for exactly "text/event-stream". A list that includes it may give it a q-value, so the daemon reads
// that.
GLOBAL_FUNC int read_accept_field(struct request_head *head, struct normal_form *form, const struct text *text) {
    if (!head || !form || !text) return 0;
    const struct field *field = &head->field;
    if (VALUE_IS(text, field, "text/event-stream")) {
        form->wants_stream = true;
        return 0;
    }
    const __u32 longest = 256;
    bool doubt = field->value_length > longest;
    for (__u32 i = 0; i < longest && i + WORD < unlinked_copy(field->value_length) && !doubt; i++) {
        doubt = BEGINS(text, field->value_at + i, "event-st");
    }
    head->needs_daemon |= doubt;
    return 0;
}

INLINE void read_configured_field(struct request_head *head, const struct policy *policy, const struct text *text) {
    __u32 at = head->field.at;
    __u32 length = head->field.name_length;
    if (is_name(&policy->org_header, text, at, length, true)) keep_once(head, &head->org, text, 0);
    if (is_name(&policy->token_header, text, at, length, true)) keep_once(head, &head->token, text, 0);
    if (is_name(&policy->connection_header, text, at, length, true)) keep_once(head, &head->connection, text, 0);
}

// Some servers read '_' in a name as '-', so this takes any byte between the words.
INLINE bool overrides_method(const struct text *text, const struct field *field) {
    if ((*text_at(text, field->at) | 0x20) != 'x') return false;
    if (field->name_length == sizeof("x-method-override") - 1) return BEGINS(text, field->at + 2, "method");
    return BEGINS(text, field->at + 2, "http") && BEGINS(text, field->at + 7, "method");
}

// Returns false if the field leaves the body's length in doubt.
INLINE bool read_request_field(struct request_head *head, struct normal_form *form, const struct policy *policy,
                               const struct text *text) {
    const struct field *field = &head->field;
    if (field->name_length == policy->org_header.length || field->name_length == policy->token_header.length ||
        field->name_length == policy->connection_header.length) {
        read_configured_field(head, policy, text);
    }

    if (NAME_IS(text, field, "host")) {
        keep_once(head, &head->host, text, 0);
    } else if (NAME_IS(text, field, "authorization")) {
        read_authorization(head, text);
    } else if (NAME_IS(text, field, "content-length")) {
        __s64 length = read_decimal(text, field->value_at, field->value_length);
        if (length < 0 || head->has_length) return false;
        head->has_length = true;
        head->body_length = length;
    } else if (NAME_IS(text, field, "transfer-encoding")) {
        return false;
    } else if (NAME_IS(text, field, "connection")) {
        read_connection_field(head, text);
    } else if (NAME_IS(text, field, "accept")) {
        bool reads = form->method == METHOD_GET || form->method == METHOD_HEAD;
        if (policy->has_stream_routes && reads) read_accept_field(head, form, text);
    } else if (NAME_IS(text, field, "origin")) {
        keep_once(head, &head->origin, text, 0);
    } else if (NAME_IS(text, field, "x-forwarded-for")) {
        head->forwarded_lines++;
        head->forwarded_for.length = 0;
        keep_once(head, &head->forwarded_for, text, 0);
    } else if (NAME_IS(text, field, "expect")) {
        check_once(head, &head->expects_continue, text);
        head->needs_daemon |= !VALUE_IS(text, field, "100-continue");
    } else if (NAME_IS(text, field, "upgrade")) {
        check_once(head, &head->has_upgrade, text);
        head->needs_daemon |= !VALUE_IS(text, field, "websocket");
    } else if (NAME_IS(text, field, "access-control-request-method")) {
        check_once(head, &head->asks_for_method, text);
    } else if (NAME_IS(text, field, "proxy-connection") || NAME_IS(text, field, "http2-settings") ||
               overrides_method(text, field)) {
        head->needs_daemon = true;
    }
    return true;
}

// Sets head->length if it reaches the head's end.
GLOBAL_FUNC int read_request_fields(struct request_head *head, struct normal_form *form, const struct policy *policy,
                                    const struct text *text) {
    if (!head || !form || !policy || !text) return HEAD_LENGTH_UNKNOWN;
#pragma nounroll
    for (int line = 0; line < FIELDS_AT_ONCE; line++) {
        int found = read_field(&head->field, text);
        if (found != HEAD_PLAIN) return found;
        if (!head->field.name_length) {
            head->length = head->field.next_line;
            break;
        }
        if (!read_request_field(head, form, policy, text)) return HEAD_LENGTH_UNKNOWN;
    }
    return HEAD_PLAIN;
}

// Whether a Host is a name or an address in brackets, with or without a port. Apps join it to the target to make a URL,
// so any other byte could move the path.
GLOBAL_FUNC int is_plain_host(const struct text *text, __u32 at, __u32 end) {
    if (!text) return false;
    const __u32 brackets = *text_at(text, at) == '[';
    const __u64 colons = brackets ? EVERY_BYTE(0x80) : 0;
    __u64 flags = 0;
    __u32 stop = at + brackets;
    for (int step = 0; step < HOST_MAX / WORD; step++, stop += WORD) {
        __u64 word = load_word(text_at(text, stop));
        flags = flag_outside_name(word) & ~(flag_range(word, ':', ':') & colons);
        if (flags) break;
    }
    stop += first_flagged(flags);
    if (!flags || stop == at + brackets || (brackets && *text_at(text, stop) != ']')) return false;
    stop += brackets;
    if (stop == end) return true;
    __u32 digits = end - stop - 1;
    return *text_at(text, stop) == ':' && digits - 1 < WORD &&
           digits_value(load_word(text_at(text, stop + 1)), digits) >= 0;
}

// Some apps strip Unicode spaces from a token's ends, and would then see another token than we do.
INLINE bool has_ascii_ends(const struct text *text, struct span span) {
    return !span.length || !((*text_at(text, span.at) | *text_at(text, span.at + span.length - 1)) & 0x80);
}

INLINE enum recognition finish_request_head(struct request_head *head, struct normal_form *form,
                                            const struct text *text) {
    const struct span host = head->host;
    head->needs_daemon |= host.length ? !is_plain_host(text, host.at, host.at + host.length) : !head->is_http_1_0;
    head->needs_daemon |= !has_ascii_ends(text, head->token);
    if (form->method == METHOD_OPTIONS && head->origin.length && head->asks_for_method && !head->body_length) {
        form->method = METHOD_PREFLIGHT;
    }
    bool plain_upgrade = head->connection_upgrades && !head->body_length;
    bool needs_daemon = head->needs_daemon || (head->has_upgrade && !plain_upgrade);
    return needs_daemon ? HEAD_NEEDS_DAEMON : HEAD_PLAIN;
}

// Reads the head that begins `text`, which must be followed by a zero byte. Returns an enum recognition.
INLINE int recognise_request(struct request_head *head, struct normal_form *form, const struct policy *policy,
                             const struct text *text) {
    __builtin_memset(head, 0, sizeof(*head));
    form->wants_stream = false;
    int found = read_request_line(head, form, policy, text);
    for (int line = 0; line < FIELDS_MAX && found == HEAD_PLAIN; line += FIELDS_AT_ONCE) {
        found = read_request_fields(head, form, policy, text);
        if (found == HEAD_PLAIN && head->length) return finish_request_head(head, form, text);
    }
    return found == HEAD_UNFINISHED ? HEAD_UNFINISHED : HEAD_LENGTH_UNKNOWN;
}

// Identifies a client's own connection. The app's first sequence number is part of it, so a client cannot choose the
// result.
INLINE void direct_connection_digest(struct digest *digest, const struct flow_key *flow, __u32 flow_id) {
    digest->words[0] = scramble(load_word(&flow->client.words[0])) ^ load_word(&flow->client.words[2]);
    digest->words[1] = (__u64)flow_id << 32 | (__u32)flow->client_port << 16 | flow->server_port;
}

// Identifies the connection that a trusted proxy names in its connection_header.
INLINE void proxied_connection_digest(struct digest *digest, const struct address *proxy, const struct text *text,
                                      __u32 at, __u32 length) {
    digest->words[0] = load_word(&proxy->words[0]);
    digest->words[1] = load_word(&proxy->words[2]);
    digest_span(digest, text, at, length);
}

SHARED_END
