// Puts the rate headers into the packet that carries the last byte of the status line, each time that it is sent.
#pragma once

#include "bpf/tcp/send.h"

// Every IPv6 path carries this, and nearly every other. The app may know of a narrow path that we have not heard of.
enum { SAFE_MSS = 1220 };

// Sets w->out to the payload's first `kept` bytes and the stamp. Needs those bytes in w->in.
INLINE void write_start_with_rate_headers(struct workspace *w, __u32 kept) {
    w->out.payload.length = 0;
    put_span(&w->out.payload, &w->in, 0, kept);
    put_rate_headers(&w->out.payload, &w->entry.record.rate_headers, 0);
}

// The same for a packet that is sent again. Returns whether it failed.
GLOBAL_FUNC int rewrite_rate_headers(struct __sk_buff *skb, struct workspace *w, __u32 kept) {
    if (!w || kept > TEXT_MAX - RATE_HEADERS_MAX - SLACK || load_payload(skb, &w->packet, &w->in, kept)) return true;
    write_start_with_rate_headers(w, kept);
    return false;
}

// A packet that is sent again may have been too big the first time, so only a first one grows.
INLINE bool can_grow(const struct __sk_buff *skb, struct workspace *w, bool is_first) {
    const struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    __u32 mss = smaller(s->mss, skb->ifindex == LOOPBACK_IFINDEX ? TEXT_MAX - 2 * SLACK : SAFE_MSS);
    return is_first && p->length + s->edit_length + (p->tcp_length - sizeof(struct tcphdr)) <= mss;
}

// Resizing would lose a big packet's GSO state, so it keeps its length. The first bytes of the new text go ahead of it
// in a packet of their own, and the rest take the place of the status line.
GLOBAL_FUNC int send_rate_headers_ahead(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                        __u32 kept) {
    if (!w || !settings) return true;
    struct packet *p = &w->packet;
    __u32 added = snapshot(w)->edit_length;
    w->in.length = 0;
    put_span(&w->in, &w->out.payload, added, kept);

    w->clone = *p;
    tcp_of(&w->clone)->fin = tcp_of(&w->clone)->psh = 0;
    w->out.payload.length = added;
    send_clone(skb, w, settings, TO_CLIENT);
    tcp_of(p)->seq = bpf_htonl(bpf_ntohl(tcp_of(p)->seq) + added);
    return store_payload(skb, p, &w->in, kept) || finish_packet(skb, p, &w->block);
}

// `kept` bytes of the payload come before the stamp. The first time, w->in and w->out are ready. Returns whether it
// failed.
INLINE bool insert_rate_headers(struct __sk_buff *skb, struct workspace *w, const struct settings *settings, __u32 kept,
                                bool is_first) {
    struct packet *p = &w->packet;

    if (!is_first && rewrite_rate_headers(skb, w, kept)) return true;
    if (!can_grow(skb, w, is_first)) return send_rate_headers_ahead(skb, w, settings, kept);
    put_span(&w->out.payload, &w->in, kept, p->length - kept);
    return write_draft(skb, p, &w->out, w->out.payload.length);
}
