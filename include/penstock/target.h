// Parses a request's path and query, provided that they are plain: that every server would read them in the same way.
#pragma once

#include "penstock/fields.h"
#include "penstock/route.h"

SHARED_BEGIN

enum { TARGET_STEPS_MAX = 256, PATH_WORDS_AT_ONCE = 16, ESCAPE_LENGTH = 3, NOT_PLAIN = -1 };

// `word` begins after a slash, and the target ends in a space.
INLINE bool begins_empty_or_dot_segment(__u64 word) {
    if ((word & 0xff) == '/') return true;
    if ((word & 0xff) != '.') return false;
    __u8 after_dots = (word >> 8 & 0xff) == '.' ? word >> 16 : word >> 8;
    return after_dots == '/' || after_dots == '?' || after_dots == ' ';
}

// Appends the percent escape at `at` in its normal form. Returns false if servers differ in how they read it.
GLOBAL_FUNC int copy_escape(struct text *path, const struct text *text, __u32 at) {
    if (!path || !text) return false;
    __u64 escape = lower_case(load_word(text_at(text, at))), digits = escape >> 8 & 0xffff;
    if ((flag_range(digits, '0', '9') | flag_range(digits, 'a', 'f')) != 0x8080) return false;
    digits = (digits & 0x0f0f) + (digits >> 6 & 0x0101) * 9;
    __u8 byte = digits << 4 | digits >> 8;
    if (byte == '.' || byte == '/' || byte == ';' || byte == '\\') return false;
    store_word(text_end(path), is_plain_path_byte(byte) ? lower_case(byte) : escape);
    path->length += is_plain_path_byte(byte) ? 1 : ESCAPE_LENGTH;
    return true;
}

// How many of the first bytes of `word`, which is in lower case, are plain: 0 at the path's end, or ODD_TARGET.
// `following` is the word that begins a byte later.
INLINE int plain_length(__u64 word, __u64 following) {
    __u64 common = flag_range(word, 'a', 'z') | flag_range(word, '&', ':') | flag_range(word, '_', '_');
    __u64 doubtful = (~common & EVERY_BYTE(0x80)) | (flag_range(word, '/', '/') & flag_range(following, '.', '/'));
    if (!doubtful) return WORD;
    if (!(doubtful & 0x80)) return (int)first_flagged(doubtful);
    __u8 byte = word;
    if (byte == '/') return begins_empty_or_dot_segment(following) ? NOT_PLAIN : 1;
    if (byte == '?' || byte == ' ') return 0;
    return is_plain_path_byte(byte) ? 1 : NOT_PLAIN;
}

// Appends up to a word of the path at `at`, which is printable. Returns how far that went, as plain_length does.
INLINE int copy_path_word(struct text *path, const struct text *text, __u32 at) {
    const char *from = text_at(text, at);
    if (*from == '%') return copy_escape(path, text, at) ? ESCAPE_LENGTH : NOT_PLAIN;
    __u64 word = lower_case(load_word(from)) & EVERY_BYTE(0x7f);
    store_word(text_end(path), word);
    int plain = plain_length(word, load_word(from + 1) & EVERY_BYTE(0x7f));
    if (plain > 0) path->length += plain;
    return plain;
}

// Any segment longer than SEGMENT_MAX covers at least this many aligned words.
enum { LONG_SEGMENT_WORDS = SEGMENT_MAX / WORD - 1 };

// Whether a path segment may be longer than SEGMENT_MAX. It can say yes for one slightly shorter. It is written without
// branches, which the verifier would have to follow both ways.
GLOBAL_FUNC int has_long_segment(const struct text *path) {
    if (!path) return true;
    __u64 run = 0, too_long = 0;
    for (__u64 i = 0; i < TARGET_STEPS_MAX * WORD && i + WORD <= unlinked_copy(path->length); i += WORD) {
        __u64 slashes = flag_byte(load_word(path->bytes + i), '/');
        run = (run + 1) & (opaque((slashes | -opaque(slashes)) >> 63) - 1);
        too_long |= (run + 1) / (LONG_SEGMENT_WORDS + 1);
    }
    return (int)too_long;
}

// Returns what the last copy_path_word did.
GLOBAL_FUNC int copy_path_words(struct text *path, const struct text *text, __u32 *cursor) {
    if (!path || !text || !cursor) return NOT_PLAIN;
#pragma nounroll
    for (int step = 0; step < PATH_WORDS_AT_ONCE; step++) {
        int taken = copy_path_word(path, text, *cursor);
        if (taken <= 0) return taken;
        *cursor += taken;
        compiler_barrier();
    }
    return WORD;
}

// Normalises the path at `cursor` into `path`, and moves the cursor past it. Returns whether it was plain.
INLINE bool read_path(struct text *path, const struct text *text, __u32 *cursor) {
    if (*text_at(text, *cursor) != '/') return false;
    path->length = 0;
    for (int step = 0; step < TARGET_STEPS_MAX; step += PATH_WORDS_AT_ONCE) {
        int taken = copy_path_words(path, text, cursor);
        if (taken < 0) return false;
        if (!taken) return path->length <= SEGMENT_MAX || !has_long_segment(path);
    }
    return false;
}

// 0 if the end is not within TEXT_BLOCK bytes.
GLOBAL_FUNC int parameter_end_in_block(const struct text *text, __u32 at, bool is_token) {
    if (!text) return 0;
    const __u64 escapes = unlinked_copy(is_token) * EVERY_BYTE(0x80);
    for (__u64 i = 0; i < TEXT_BLOCK; i += WORD) {
        __u64 word = load_word(text_at(text, at + i));
        __u64 flags = flag_byte(word, '&') | flag_byte(word, ';') | flag_byte(word, '#') | flag_byte(word, ' ') |
                      ((flag_byte(word, '%') | flag_byte(word, '+')) & escapes);
        if (flags) return (int)(at + i + first_flagged(flags));
    }
    return 0;
}

// Where the parameter at `at` ends or stops being plain: at '&', ';', '#' or a space, and in a token also at an escape.
INLINE int parameter_end(const struct text *text, __u32 at, bool is_token) {
    int end = 0;
    for (__u32 i = 0; i < TEXT_MAX && !end; i += TEXT_BLOCK) end = parameter_end_in_block(text, at + i, is_token);
    return end;
}

INLINE bool is_name(const struct name *name, const struct text *text, __u32 at, __u32 length, bool any_case) {
    if (name->length != length) return false;
    for (__u64 i = 0; i < NAME_MAX_LENGTH && i < unlinked_copy(length); i += WORD) {
        __u64 word = span_word(text, at, length, i);
        if ((any_case ? lower_case(word) : word) != load_word(name->text + i)) return false;
    }
    return length != 0;
}

// Reads the query parameter at `at`, and notes it if it is the token. Returns where it ends, or ODD_TARGET.
GLOBAL_FUNC int read_parameter(const struct policy *policy, const struct text *text, __u32 at, struct span *token) {
    if (!policy || !text || !token) return NOT_PLAIN;
    __u32 length = name_length(text, at);
    __u64 after = lower_case(load_word(text_at(text, at + length)));
    // An escape could spell a name that matters, unless it is of a bracket or a dollar sign.
    __u64 escape = first_bytes(after, 3);
    if ((after & 0xff) == '%' && escape != LITERAL_WORD("%5b", 0) && escape != LITERAL_WORD("%24", 0)) return NOT_PLAIN;
    if (length == 7 && lower_case(span_word(text, at, length, 0)) == LITERAL_WORD("_method", 0)) return NOT_PLAIN;
    if (!is_name(&policy->token_query, text, at, length, false)) return parameter_end(text, at + length, false);

    __u32 value_at = at + length + 1;
    __u32 end = parameter_end(text, value_at, true);
    if ((after & 0xff) != '=' || end <= value_at || token->length) return NOT_PLAIN;
    token->at = value_at;
    token->length = end - value_at;
    return (int)end;
}

// Reads from the path's end at `at` to the target's at `end`. Returns whether that was plain.
GLOBAL_FUNC int read_query(const struct policy *policy, const struct text *text, __u32 at, __u32 end,
                           struct span *token) {
    if (!text) return false;
    for (int step = 0; step < TARGET_STEPS_MAX; step++) {
        if (opaque(at) == opaque(end)) return true;
        if (*text_at(text, at) != (step ? '&' : '?')) return false;
        int next = read_parameter(policy, text, at + 1, token);
        if (next == NOT_PLAIN) return false;
        at = next;
    }
    return false;
}

SHARED_END
