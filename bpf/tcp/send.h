// Makes packets in either end's name, and sends packets on their way past our own hooks.
#pragma once

#include "bpf/tcp/sequence.h"
#include "bpf/tcp/workspace.h"

enum { LOOPBACK_IFINDEX = 1 };

// Tells a hook about a packet that we sent through it ourselves. It lives in skb->cb: skb->mark stays the host's.
enum cb_tag {
    TAG_NONE,
    TAG_FOR_CLIENT, // finished
    TAG_FOR_APP,    // finished
    TAG_CLIENT_REPLAYED,
    TAG_APP_REPLAYED,
    TAG_CLONE,
    TAG_NEEDS_ROUTE = 8, // beside another
};

INLINE void set_cb_tag(struct __sk_buff *skb, const struct settings *settings, __u32 cb_tag) {
    skb->cb[3] = settings->cb_magic;
    skb->cb[4] = cb_tag;
}

INLINE __u32 read_cb_tag(const struct __sk_buff *skb, const struct settings *settings) {
    return skb->cb[3] == settings->cb_magic ? skb->cb[4] : TAG_NONE;
}

INLINE void clear_cb_tag(struct __sk_buff *skb) { skb->cb[4] = TAG_NONE; }

// Loopback delivers only packets that carry a route, and redirecting to an ingress hook takes the route off. So there
// a packet for the app goes round by the egress hook, which also finds a route for one that came from elsewhere.
INLINE __u64 prepare_redirect(struct __sk_buff *skb, const struct settings *settings, __u32 ifindex, __u32 cb_tag,
                              bool is_foreign) {
    bool is_loopback = ifindex == LOOPBACK_IFINDEX;
    set_cb_tag(skb, settings, cb_tag | (is_loopback && is_foreign ? TAG_NEEDS_ROUTE : 0));
    return !is_loopback && (cb_tag == TAG_FOR_APP || cb_tag == TAG_CLIENT_REPLAYED) ? BPF_F_INGRESS : 0;
}

// Returns the program's verdict.
INLINE int redirect(struct __sk_buff *skb, const struct settings *settings, __u32 ifindex, __u32 cb_tag,
                    bool is_foreign) {
    return bpf_redirect(ifindex, prepare_redirect(skb, settings, ifindex, cb_tag, is_foreign));
}

INLINE __u32 cb_tag_toward(enum direction direction) { return direction == TO_APP ? TAG_FOR_APP : TAG_FOR_CLIENT; }

INLINE struct mac_addresses *macs_of(struct packet *p) { return (struct mac_addresses *)ethernet(p); }

INLINE void address_frame(struct packet *p, const struct flow_tracking *s, enum direction direction) {
    *macs_of(p) = *(direction == TO_APP ? &s->ingress_macs : &s->egress_macs);
}

INLINE __u32 ifindex_toward(const struct flow_tracking *s, enum direction direction) {
    return direction == TO_APP ? s->ifindex : s->egress_ifindex;
}

// Begins a bare ACK for p->key, in the numbering of the end that it goes to. It carries the latest timestamp of the
// end that it claims to be from, or PAWS would drop it.
INLINE void compose(struct packet *p, const struct flow_tracking *s, __u32 direction, __u32 seq, __u32 ack) {
    bool for_app = direction == TO_APP;
    const struct address *source = for_app ? &p->key.client : &p->key.server;
    const struct address *destination = for_app ? &p->key.server : &p->key.client;
    const struct end *sender = for_app ? &s->client : &s->app, *receiver = for_app ? &s->app : &s->client;

    p->is_ipv6 = !is_ipv4(source);
    p->tcp_at = p->is_ipv6 ? IPV6_TCP_AT : IPV4_TCP_AT;
    if (p->is_ipv6) {
        p->headers.v6.eth.h_proto = bpf_htons(ETH_P_IPV6);
        p->headers.v6.ip = (struct ipv6hdr){.version = 6, .nexthdr = IPPROTO_TCP, .hop_limit = 64};
        *ipv6_source(p) = *source;
        *ipv6_destination(p) = *destination;
    } else {
        p->headers.v4.eth.h_proto = bpf_htons(ETH_P_IP);
        p->headers.v4.ip = (struct iphdr){
            .version = 4, .ihl = 5, .frag_off = bpf_htons(IPV4_DONT_FRAGMENT), .ttl = 64, .protocol = IPPROTO_TCP};
        p->headers.v4.ip.saddr = source->words[3];
        p->headers.v4.ip.daddr = destination->words[3];
    }
    address_frame(p, s, direction);

    __u16 window = sender->window >> sender->scale;
    p->tcp_length = sizeof(struct tcphdr) + (s->timestamps ? 12 : 0);
    p->headers.tcp = (struct tcphdr){.source = for_app ? p->key.client_port : p->key.server_port,
                                     .dest = for_app ? p->key.server_port : p->key.client_port,
                                     .seq = bpf_htonl(seq),
                                     .ack_seq = bpf_htonl(ack),
                                     .doff = p->tcp_length / 4,
                                     .ack = 1,
                                     .window = bpf_htons(for_app ? window_less_rate_headers(s, window) : window)};
    *option_word(p, 0) = TIMESTAMP_PREAMBLE;
    *option_word(p, 4) = bpf_htonl(sender->timestamp);
    *option_word(p, 8) = bpf_htonl(receiver->timestamp);
}

enum control_segment {
    SEGMENT_ACK,
    SEGMENT_KEEPALIVE, // a keepalive, which the other end must answer
    SEGMENT_FIN,       // after close_in_clients_name() has made room for it
    SEGMENT_RESET,
};

// Turns the packet into a segment with no data, from the snapshot of its flow, and sends a copy. A reset that misses
// its mark draws an ACK, which then meets no entry and is reset exactly.
GLOBAL_FUNC int send_control_segment(struct __sk_buff *skb, struct workspace *w, __u32 direction,
                                     __u32 control_segment) {
    const struct settings *settings = the_settings();
    if (!w || !settings) return 0;
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    __u32 seq = direction == TO_APP ? s->client.next - s->client_seq_offset : to_wire(s, s->app.next);
    __u32 ack = direction == TO_APP ? to_app(s, s->client.acked, false) : s->app.acked + s->client_seq_offset;
    if (is_split(s)) ack = direction == TO_APP ? s->app.next : s->relay_acked;
    if (direction == TO_CLIENT && s->refused_length) ack = s->refused_at;
    if (direction == TO_CLIENT && s->state == FLOW_CLOSING && s->client.finished) ack = s->client.next;
    if (control_segment == SEGMENT_KEEPALIVE || control_segment == SEGMENT_RESET)
        seq = direction == TO_APP ? s->app.acked : s->client.acked;

    compose(p, s, direction, seq - (control_segment == SEGMENT_KEEPALIVE || control_segment == SEGMENT_FIN), ack);
    tcp_of(p)->fin = control_segment == SEGMENT_FIN;
    tcp_of(p)->rst = control_segment == SEGMENT_RESET;
    if (control_segment == SEGMENT_RESET) tcp_of(p)->ack = tcp_of(p)->ack_seq = 0;
    if (replace_payload(skb, p, &w->out, 0)) return 0;

    bool is_foreign = w->decision.decider == DECIDER_DAEMON;
    __u32 ifindex = ifindex_toward(s, direction);
    bpf_clone_redirect(skb, ifindex, prepare_redirect(skb, settings, ifindex, cb_tag_toward(direction), is_foreign));
    clear_cb_tag(skb);
    return 0;
}

// Sends a clone of the packet with the headers in w->spare and w->out for its payload, and leaves the packet as it is.
// A clone cannot be edited here, but it passes the egress hook before the helper returns.
INLINE void send_clone(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                       enum direction direction) {
    w->clone_direction = direction;
    set_cb_tag(skb, settings, TAG_CLONE);
    bpf_clone_redirect(skb, skb->ifindex, 0);
    clear_cb_tag(skb);
}

// The egress hook's half of send_clone.
GLOBAL_FUNC int rewrite_clone(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    clear_cb_tag(skb);
    if (!w || !settings || replace_payload(skb, &w->clone, &w->out, w->out.payload.length)) return DROP;
    if (w->clone_direction == TO_DAEMON) return bpf_redirect(settings->relay_ifindex, 0);
    return w->clone_direction == TO_APP ? redirect(skb, settings, skb->ifindex, TAG_FOR_APP, false) : PASS;
}

// A sender that times out joins its segments. If one that is held also has bytes before `limit`, the flow cannot grow
// quiet until they have arrived, so they go through the hook again alone. Returns the program's verdict.
GLOBAL_FUNC int resend_before(struct __sk_buff *skb, struct workspace *w, const struct settings *settings, __u32 limit,
                              __u32 cb_tag) {
    if (!w || !settings || !is_intact(skb, &w->packet, &w->block)) return STOLEN;
    struct packet *p = &w->packet;
    tcp_of(p)->fin = 0;
    __u32 length = smaller(limit - p->seq, snapshot(w)->mss - (p->tcp_length - sizeof(struct tcphdr)));
    if (resize_payload(skb, p, smaller(length, TEXT_MAX)) || finish_packet(skb, p, &w->block)) return STOLEN;
    return redirect(skb, settings, skb->ifindex, cb_tag, false);
}

INLINE bool blocks_split(const struct flow_tracking *s, const struct packet *p, __u32 limit) {
    return is_held(s) && !can_split(s) && before(p->seq, limit) &&
           before(limit, p->seq + p->length + p->headers.tcp.fin);
}

INLINE void label_as_held(struct packet *p, enum frame_kind kind) {
    set_frame_kind(ethernet(p)->h_dest, kind);
    ethernet(p)->h_proto = bpf_htons(HELD_ETHERTYPE);
}

// Gives the daemon a copy of the packet as it arrived. Returns false if its device has gone, as it does in a crash.
GLOBAL_FUNC int copy_to_daemon(struct __sk_buff *skb, struct packet *p, struct settings *settings, __u32 kind) {
    if (!p || !settings) return false;
    struct ethhdr own = *ethernet(p);
    label_as_held(p, kind);
    long error = bpf_skb_store_bytes(skb, 0, ethernet(p), ETH_HLEN, 0);
    if (!error) error = bpf_clone_redirect(skb, settings->relay_ifindex, 0);
    *ethernet(p) = own;
    bpf_skb_store_bytes(skb, 0, &own, ETH_HLEN, 0);
    if (error == -EINVAL) settings->alive_until_us = 0;
    return error != -EINVAL;
}
