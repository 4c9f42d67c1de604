// The app must receive only bytes that were inspected, but its TCP may discard a head that we passed, and the client
// may then send other bytes in its place. So a flow keeps a keyed sum of each of the head's segments, which is cheaper
// than the bytes and holds no token.
#pragma once

#include "numbering.h"
#include "workspace.h"

// NH, the universal hash of UMAC.
INLINE __u64 seal_term(__u64 word, __u64 secret) {
    word += secret;
    return (word & 0xffffffff) * (word >> 32);
}

STAGE __u64 seal_sum(const struct text *text, const struct settings *settings, __u32 at, __u32 length) {
    if (!text || !settings) return 0;
    __u64 sum = 0, done = 0;
    for (; done < TEXT_MAX - 4 * WORD && done + 4 * WORD <= unlinked(length); done += 4 * WORD) {
        const char *words = text_at(text, at + done);
#pragma unroll
        for (__u64 i = 0; i < 4; i++)
            sum += seal_term(load_word(words + i * WORD), settings->seal_secret[done / WORD + i]);
    }
    // From the length, not from `done`: the verifier then checks what follows once, not once for each count of steps.
    __u64 whole = opaque(length - 1) & ~(4ULL * WORD - 1);
#pragma unroll
    for (__u64 i = 0; i < 4; i++) {
        __u64 offset = whole + i * WORD;
        if (offset >= length) break;
        sum += seal_term(span_word(text, at, length, offset), settings->seal_secret[within(offset, TEXT_MAX) / WORD]);
    }
    return sum;
}

// Seals the head in w->in into the snapshot. The caller has checked that it has at most HEAD_PIECES_MAX pieces.
INLINE void seal_head(struct workspace *w, const struct settings *settings, __u32 length) {
    struct head_seal *seal = &w->entry.record.seal;
    __u32 piece_length = seal->piece_length;
    seal->at = snapshot(w)->client.next;
    seal->length = length;
    for (__u32 i = 0; i < HEAD_PIECES_MAX && i * piece_length < unlinked(seal->length); i++) {
        seal->sums[i] =
            seal_sum(&w->in, settings, i * piece_length, smaller(piece_length, seal->length - i * piece_length));
    }
}

// Whether the packet, which overlaps the head of the snapshot's seal, holds whole pieces of that same head.
STAGE int matches_seal(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    if (!w || !settings) return false;
    const struct packet *p = &w->packet;
    const struct head_seal *seal = &w->entry.record.seal;
    __u32 offset = p->seq - seal->at;
    if (offset >= seal->length || offset % seal->piece_length) return false;
    __u32 length = smaller(p->length, seal->length - offset);
    bool matches = !load_payload(skb, p, &w->in, length);
    for (__u32 i = 0; i < HEAD_PIECES_MAX && i * seal->piece_length < unlinked(length); i++) {
        __u32 at = i * seal->piece_length;
        __u32 piece_length = smaller(seal->piece_length, seal->length - offset - at);
        __u64 expected = seal->sums[within((offset + at) / seal->piece_length, HEAD_PIECES_MAX)];
        matches &= at + piece_length <= length && seal_sum(&w->in, settings, at, piece_length) == expected;
    }
    wipe(&w->in, length);
    return matches;
}
