// Makes sure that a retransmitted request head is the one that was inspected.
//
// The app's TCP may discard a head that we passed, and the client could then send another request under the same
// sequence numbers. So until the app acknowledges the head, the flow keeps a keyed checksum of each of its segments.
// That is cheaper than keeping the bytes, and stores no token.
#pragma once

#include "bpf/tcp/sequence.h"
#include "bpf/tcp/workspace.h"

// NH, the universal hash of UMAC.
INLINE __u64 keyed_term(__u64 word, __u64 secret) {
    word += secret;
    return (word & 0xffffffff) * (word >> 32);
}

GLOBAL_FUNC __u64 keyed_sum(const struct text *text, const struct settings *settings, __u32 at, __u32 length) {
    if (!text || !settings) return 0;
    __u64 sum = 0, done = 0;
    for (; done < TEXT_MAX - 4 * WORD && done + 4 * WORD <= unlinked_copy(length); done += 4 * WORD) {
        const char *words = text_at(text, at + done);
#pragma unroll
        for (__u64 i = 0; i < 4; i++)
            sum += keyed_term(load_word(words + i * WORD), settings->checksum_secret[done / WORD + i]);
    }
    // The last block's offset is computed from `length`, not `done`. The verifier then checks the rest once, and not
    // once for each way out of the loop above.
    __u64 whole = opaque(length - 1) & ~(4ULL * WORD - 1);
#pragma unroll
    for (__u64 i = 0; i < 4; i++) {
        __u64 offset = whole + i * WORD;
        if (offset >= length) break;
        sum +=
            keyed_term(span_word(text, at, length, offset), settings->checksum_secret[within(offset, TEXT_MAX) / WORD]);
    }
    return sum;
}

// Stores the checksums of the head in w->in in the snapshot. The head must have at most HEAD_PIECES_MAX segments.
INLINE void checksum_head(struct workspace *w, const struct settings *settings, __u32 length) {
    struct head_checksum *head_checksum = &w->snapshot.record.head_checksum;
    __u32 piece_length = head_checksum->piece_length;
    head_checksum->at = snapshot(w)->client.next;
    head_checksum->length = length;
    for (__u32 i = 0; i < HEAD_PIECES_MAX && i * piece_length < unlinked_copy(head_checksum->length); i++) {
        head_checksum->sums[i] = keyed_sum(&w->in, settings, i * piece_length,
                                           smaller(piece_length, head_checksum->length - i * piece_length));
    }
}

// For a packet that overlaps the head whose checksums are in the snapshot: whether it holds whole segments of that
// head, unchanged.
GLOBAL_FUNC int matches_head_checksum(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    if (!w || !settings) return false;
    const struct packet *p = &w->packet;
    const struct head_checksum *head_checksum = &w->snapshot.record.head_checksum;
    __u32 offset = p->seq - head_checksum->at;
    if (offset >= head_checksum->length || offset % head_checksum->piece_length) return false;
    __u32 length = smaller(p->length, head_checksum->length - offset);
    bool matches = load_payload(skb, p, &w->in, length);
    for (__u32 i = 0; i < HEAD_PIECES_MAX && i * head_checksum->piece_length < unlinked_copy(length); i++) {
        __u32 at = i * head_checksum->piece_length;
        __u32 piece_length = smaller(head_checksum->piece_length, head_checksum->length - offset - at);
        __u64 expected = head_checksum->sums[within((offset + at) / head_checksum->piece_length, HEAD_PIECES_MAX)];
        matches &= at + piece_length <= length && keyed_sum(&w->in, settings, at, piece_length) == expected;
    }
    wipe(&w->in, length);
    return matches;
}
