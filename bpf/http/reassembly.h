// Reassembles a request head that arrives in several segments, as a long one does when GRO has not merged them.
//
// All segments but the last are buffered in `partial_heads`, unacknowledged, and sent on once the request is decided.
// Losing the buffer is therefore no worse than losing packets: the client resends them.
#pragma once

#include "bpf/tcp/hold.h"
#include "bpf/tcp/send.h"

enum { BUFFERED_SEGMENT_MIN = 1000, BUFFERED_MAX = sizeof(struct partial_head) };

static_assert(IPV6_TCP_AT + TCP_HEADER_MAX + BUFFERED_MAX <= TEXT_MAX, "write_whole_packet must take any segment");

// Whether the segment is the next in order on an idle flow, so that it begins a head or continues the buffered one.
INLINE bool is_next_head_segment(const struct flow_tracking *s, const struct packet *p) {
    return p->length && p->seq == s->client.next + s->buffered_length && is_at_rest(s);
}

// Moves the buffered bytes to w->in, and appends as much of this segment as fits.
GLOBAL_FUNC int load_buffered_head(struct __sk_buff *skb, struct workspace *w) {
    if (!w) return false;
    const struct packet *p = &w->packet;
    __u32 buffered_length = snapshot(w)->buffered_length;

    struct partial_head *partial = FIND(partial_heads, &p->key);
    if (!partial) return false;
    for (__u64 i = 0; i < BUFFERED_MAX && i < unlinked_copy(buffered_length); i += WORD) {
        store_word(&w->in.bytes[i], load_word(&partial->bytes[i]));
        store_word(&partial->bytes[i], 0);
    }
    ERASE(partial_heads, &p->key);
    w->in.length = buffered_length;
    if (!is_next_head_segment(snapshot(w), p)) return true;
    if (!load_payload(skb, p, &w->out.payload, smaller(p->length, TEXT_MAX - SLACK - buffered_length))) return false;
    put_span(&w->in, &w->out.payload, 0, w->out.payload.length);
    store_word(text_end(&w->in), 0);
    wipe(&w->out.payload, w->out.payload.length);
    return true;
}

// Puts all that has arrived of the head in w->in. Returns true for success.
INLINE bool load_head(struct __sk_buff *skb, struct workspace *w) {
    if (snapshot(w)->buffered_length) return load_buffered_head(skb, w);
    return load_payload(skb, &w->packet, &w->in, smaller(w->packet.length, TEXT_MAX - SLACK));
}

// The size of the segments that the client divided the head into.
INLINE __u32 piece_length_of(const struct __sk_buff *skb, struct workspace *w) {
    if (snapshot(w)->buffered_length) return w->snapshot.record.head_checksum.piece_length;
    return smaller(skb->gso_size ? skb->gso_size : w->packet.length, TEXT_MAX);
}

// Only full segments with more right behind them are buffered. A client that has set PSH or filled the window may be
// waiting for an ACK, which a buffered segment does not get.
INLINE bool can_buffer(struct workspace *w, __u32 piece_length) {
    struct packet *p = &w->packet;
    __u32 total = snapshot(w)->buffered_length + p->length;
    return !tcp_of(p)->psh && !tcp_of(p)->fin && piece_length >= BUFFERED_SEGMENT_MIN && total % piece_length == 0 &&
           total <= BUFFERED_MAX && total + piece_length <= snapshot(w)->app.window;
}

// Sends the segment of w->in that begins at `at`, with the current packet's headers.
GLOBAL_FUNC int send_buffered_segment(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                      __u32 direction, __u32 at) {
    if (!w || !settings) return 0;
    w->clone = w->packet;
    tcp_of(&w->clone)->seq =
        bpf_htonl(w->context.buffered_at + at - (direction == TO_APP ? snapshot(w)->client_seq_offset : 0));
    tcp_of(&w->clone)->psh = tcp_of(&w->clone)->fin = 0;
    if (direction == TO_DAEMON) label_as_held(&w->clone, FRAME_EARLIER_PIECE);
    w->out.payload.length = 0;
    put_span(&w->out.payload, &w->in, at, w->snapshot.record.head_checksum.piece_length);
    send_clone(skb, w, settings, direction);
    return 0;
}

// Sends the buffered part of w->in ahead of the current packet.
GLOBAL_FUNC int send_buffered(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                              __u32 direction) {
    if (!w) return 0;
    __u32 piece_length = w->snapshot.record.head_checksum.piece_length;
    for (__u32 i = 0; i < HEAD_PIECES_MAX && i * piece_length < unlinked_copy(w->context.buffered_length); i++) {
        send_buffered_segment(skb, w, settings, direction, i * piece_length);
    }
    wipe(&w->out.payload, piece_length + 4 * WORD);
    return 0;
}
