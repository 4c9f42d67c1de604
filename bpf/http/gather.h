// A long head arrives in several packets when nothing has merged them. We keep all but the last, unacknowledged, and
// send them on once the head has been decided. Losing them is no worse than losing packets: the client sends them
// again.
#pragma once

#include "bpf/tcp/send.h"

enum { GATHERED_PIECE_MIN = 1000, GATHERED_MAX = sizeof(struct partial_head) };

static_assert(IPV6_TCP_AT + TCP_HEADER_MAX + GATHERED_MAX <= TEXT_MAX, "write_draft must take any piece");

// Whether the packet begins a request, or goes on with the head that is being gathered.
INLINE bool is_next_piece(const struct flow_tracking *s, const struct packet *p) {
    return p->length && p->seq == s->client.next + s->gathered && is_at_rest(s);
}

// Puts what has been gathered, and as much of the packet as fits, in w->in. Returns whether it failed.
GLOBAL_FUNC int load_gathered_head(struct __sk_buff *skb, struct workspace *w) {
    if (!w) return true;
    const struct packet *p = &w->packet;
    __u32 gathered = snapshot(w)->gathered;

    struct partial_head *partial = FIND(partial_heads, &p->key);
    if (!partial) return true;
    for (__u64 i = 0; i < GATHERED_MAX && i < unlinked(gathered); i += WORD) {
        store_word(&w->in.bytes[i], load_word(&partial->bytes[i]));
        store_word(&partial->bytes[i], 0);
    }
    ERASE(partial_heads, &p->key);
    w->in.length = gathered;
    if (!is_next_piece(snapshot(w), p)) return false;
    if (load_payload(skb, p, &w->out.payload, smaller(p->length, TEXT_MAX - SLACK - gathered))) return true;
    put_span(&w->in, &w->out.payload, 0, w->out.payload.length);
    store_word(text_end(&w->in), 0);
    wipe(&w->out.payload, w->out.payload.length);
    return false;
}

INLINE bool load_head(struct __sk_buff *skb, struct workspace *w) {
    if (snapshot(w)->gathered) return load_gathered_head(skb, w);
    return load_payload(skb, &w->packet, &w->in, smaller(w->packet.length, TEXT_MAX - SLACK));
}

// The size of the segments that the client cut the head into.
INLINE __u32 piece_length_of(const struct __sk_buff *skb, struct workspace *w) {
    if (snapshot(w)->gathered) return w->entry.record.head_checksum.piece_length;
    return smaller(skb->gso_size ? skb->gso_size : w->packet.length, TEXT_MAX);
}

// Only whole segments with more right behind them: a client that has pushed may be waiting for an ACK.
INLINE bool can_gather(struct workspace *w, __u32 piece_length) {
    struct packet *p = &w->packet;
    __u32 total = snapshot(w)->gathered + p->length;
    return !tcp_of(p)->psh && !tcp_of(p)->fin && piece_length >= GATHERED_PIECE_MIN && total % piece_length == 0 &&
           total <= GATHERED_MAX && total + piece_length <= snapshot(w)->app.window;
}

// Sends the piece of w->in that begins at `at`, under the packet's headers as they now stand.
GLOBAL_FUNC int send_piece(struct __sk_buff *skb, struct workspace *w, const struct settings *settings, __u32 direction,
                           __u32 at) {
    if (!w || !settings) return 0;
    w->clone = w->packet;
    tcp_of(&w->clone)->seq =
        bpf_htonl(w->arrival.gathered_at + at - (direction == TO_APP ? snapshot(w)->client_seq_offset : 0));
    tcp_of(&w->clone)->psh = tcp_of(&w->clone)->fin = 0;
    if (direction == TO_DAEMON) label_as_held(&w->clone, FRAME_EARLIER_PIECE);
    w->out.payload.length = 0;
    put_span(&w->out.payload, &w->in, at, w->entry.record.head_checksum.piece_length);
    send_clone(skb, w, settings, direction);
    return 0;
}

// Sends the gathered part of w->in ahead of the packet.
GLOBAL_FUNC int send_gathered(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                              __u32 direction) {
    if (!w) return 0;
    __u32 piece_length = w->entry.record.head_checksum.piece_length;
    for (__u32 i = 0; i < HEAD_PIECES_MAX && i * piece_length < unlinked(w->arrival.gathered); i++) {
        send_piece(skb, w, settings, direction, i * piece_length);
    }
    wipe(&w->out.payload, piece_length + 4 * WORD);
    return 0;
}
