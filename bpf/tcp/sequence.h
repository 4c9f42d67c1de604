// Translates between wire numbering and app numbering.
#pragma once

#include "bpf/tcp/packet.h"
#include "penstock/reply.h"

INLINE bool before(__u32 a, __u32 b) { return (__s32)(a - b) < 0; }
INLINE bool after(__u32 a, __u32 b) { return before(b, a); }
INLINE __u32 later(__u32 a, __u32 b) { return after(a, b) ? a : b; }

INLINE bool overlaps(const struct packet *p, __u32 at, __u32 length) {
    return length && p->length && before(p->seq, at + length) && after(p->seq + p->length, at);
}

INLINE __u32 to_wire(const struct flow_tracking *s, __u32 seq) {
    return seq + s->app_seq_offset + (before(seq, s->edit_at) ? 0 : s->edit_length);
}

// A position inside a stamp rounds down to before the status line's last byte, so that the app goes on resending that
// byte, and we the stamp, until all of it has arrived.
INLINE __u32 to_app(const struct flow_tracking *s, __u32 wire, bool rounds_up) {
    __u32 seq = wire - s->app_seq_offset;
    if (!s->edit_length || before(seq, s->edit_at)) return seq;
    if (!before(seq, s->edit_at + s->edit_length)) return seq - s->edit_length;
    return rounds_up || s->refused_length ? s->edit_at : s->edit_at - 1;
}

// The app would fill a window that has no room left for the stamp. It ignores a window that shrinks with no new
// acknowledgement, so the room must be kept from the end of one response until the next stamp has arrived.
INLINE __u16 window_less_rate_headers(const struct flow_tracking *s, __u16 window) {
    bool rate_headers_are_due = s->response.phase <= PHASE_HEAD || (s->edit_length && !s->refused_length);
    return window - (rate_headers_are_due ? smaller((RATE_HEADERS_MAX >> s->client.scale) + 1, window / 2) : 0);
}

GLOBAL_FUNC int translate_sacks(struct packet *p, const struct flow_tracking *s, bool from_client) {
    for (__u32 i = 0; p && s && i < 8 && i < unlinked(p->found.sack_edges); i++) {
        __be32 *edge = option_word(p, p->found.sack_at + 4 * i);
        __u32 seq = bpf_ntohl(*edge);
        *edge = bpf_htonl(from_client ? to_app(s, seq, i % 2 == 0) : seq + s->client_seq_offset - s->refused_length);
    }
    return 0;
}

INLINE void translate_for_app(struct packet *p, const struct flow_tracking *s) {
    struct tcphdr *tcp = tcp_of(p);
    // A bare ACK is numbered after any held bytes. The app would remember that number and ignore window updates with
    // lower ones.
    bool is_ahead = !p->length && !tcp->rst && after(p->seq, s->client.next);
    tcp->seq = bpf_htonl((is_ahead ? s->client.next : p->seq) - s->client_seq_offset);
    if (tcp->ack) tcp->ack_seq = bpf_htonl(to_app(s, p->ack, false));
    tcp->window = bpf_htons(window_less_rate_headers(s, bpf_ntohs(tcp->window)));
    // Urgent data is taken out of the stream, so the app would not read what we did.
    if (s->response.phase != PHASE_OPAQUE) tcp->urg = 0;
    if (p->found.sack_edges) translate_sacks(p, s, true);
}

INLINE void translate_for_client(struct packet *p, const struct flow_tracking *s) {
    struct tcphdr *tcp = tcp_of(p);
    bool is_bare = !p->length && !tcp->fin;
    __u32 own =
        is_bare && s->state == FLOW_HELD_FOR_RESPONSE && !tcp->rst && after(p->seq, s->app.next) ? s->app.next : p->seq;
    __u32 seq = to_wire(s, own), ack = p->ack + s->client_seq_offset;
    // Only the reply may acknowledge its request, so that the client resends until it has one. Until then the app's
    // data and FIN stand after the reply, and its bare ACKs and resets before it.
    if (s->refused_length) {
        ack = s->refused_at;
        if (is_bare) seq = s->edit_at + s->app_seq_offset - before(own, s->edit_at);
    }
    tcp->seq = bpf_htonl(seq);
    if (tcp->ack) tcp->ack_seq = bpf_htonl(ack);
    if (p->found.sack_edges) translate_sacks(p, s, false);
}
