// Makes packets in either end's name, and sends packets on their way past our own hooks.
#pragma once

#include "numbering.h"
#include "workspace.h"

enum { LOOPBACK_IFINDEX = 1 };

// Tells a hook about a packet that we sent through it ourselves. It lives in skb->cb: skb->mark stays the host's.
enum note {
    NOTE_NONE,
    NOTE_FOR_CLIENT, // finished
    NOTE_FOR_APP,    // finished
    NOTE_CLIENT_REPLAYED,
    NOTE_APP_REPLAYED,
    NOTE_SPARE,
    NOTE_NEEDS_ROUTE = 8, // beside another
};

INLINE void leave_note(struct __sk_buff *skb, const struct settings *settings, __u32 note) {
    skb->cb[3] = settings->note_magic;
    skb->cb[4] = note;
}

INLINE __u32 read_note(const struct __sk_buff *skb, const struct settings *settings) {
    return skb->cb[3] == settings->note_magic ? skb->cb[4] : NOTE_NONE;
}

INLINE void erase_note(struct __sk_buff *skb) { skb->cb[4] = NOTE_NONE; }

// Loopback delivers only packets that carry a route, and redirecting to an ingress hook takes the route off. So there
// a packet for the app goes round by the egress hook, which also finds a route for one that came from elsewhere.
INLINE __u64 prepare_redirect(struct __sk_buff *skb, const struct settings *settings, __u32 ifindex, __u32 note,
                              bool is_foreign) {
    bool is_loopback = ifindex == LOOPBACK_IFINDEX;
    leave_note(skb, settings, note | (is_loopback && is_foreign ? NOTE_NEEDS_ROUTE : 0));
    return !is_loopback && (note == NOTE_FOR_APP || note == NOTE_CLIENT_REPLAYED) ? BPF_F_INGRESS : 0;
}

// Returns the program's verdict.
INLINE int redirect(struct __sk_buff *skb, const struct settings *settings, __u32 ifindex, __u32 note,
                    bool is_foreign) {
    return bpf_redirect(ifindex, prepare_redirect(skb, settings, ifindex, note, is_foreign));
}

INLINE __u32 note_for(enum way way) { return way == TO_APP ? NOTE_FOR_APP : NOTE_FOR_CLIENT; }

INLINE struct mac_addresses *macs_of(struct packet *p) { return (struct mac_addresses *)ethernet(p); }

INLINE void address_frame(struct packet *p, const struct flow_tracking *s, enum way way) {
    *macs_of(p) = *(way == TO_APP ? &s->ingress_macs : &s->egress_macs);
}

INLINE __u32 ifindex_toward(const struct flow_tracking *s, enum way way) {
    return way == TO_APP ? s->ifindex : s->egress_ifindex;
}

// Begins a bare ACK for p->key, in the numbering of the end that it goes to. It carries the latest timestamp of the
// end that it claims to be from, or PAWS would drop it.
INLINE void compose(struct packet *p, const struct flow_tracking *s, __u32 way, __u32 seq, __u32 ack) {
    bool for_app = way == TO_APP;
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
    address_frame(p, s, way);

    __u16 window = sender->window >> sender->scale;
    p->tcp_length = sizeof(struct tcphdr) + (s->timestamps ? 12 : 0);
    p->headers.tcp = (struct tcphdr){.source = for_app ? p->key.client_port : p->key.server_port,
                                     .dest = for_app ? p->key.server_port : p->key.client_port,
                                     .seq = bpf_htonl(seq),
                                     .ack_seq = bpf_htonl(ack),
                                     .doff = p->tcp_length / 4,
                                     .ack = 1,
                                     .window = bpf_htons(for_app ? window_less_stamp(s, window) : window)};
    *option_word(p, 0) = TIMESTAMP_PREAMBLE;
    *option_word(p, 4) = bpf_htonl(sender->timestamp);
    *option_word(p, 8) = bpf_htonl(receiver->timestamp);
}

enum signal {
    SIGNAL_ACK,
    SIGNAL_PROBE, // a keepalive, which the other end must answer
    SIGNAL_FIN,   // after close_in_clients_name() has made room for it
    SIGNAL_RESET,
};

// Turns the packet into a segment with no data, from the snapshot of its flow, and sends a copy. A reset that misses
// its mark draws an ACK, which then meets no entry and is reset exactly.
STAGE int send_signal(struct __sk_buff *skb, struct workspace *w, __u32 way, __u32 signal) {
    const struct settings *settings = the_settings();
    if (!w || !settings) return 0;
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    __u32 seq = way == TO_APP ? s->client.next - s->swallowed : to_wire(s, s->app.next);
    __u32 ack = way == TO_APP ? to_app(s, s->client.acked, false) : s->app.acked + s->swallowed;
    if (is_split(s)) ack = way == TO_APP ? s->app.next : s->relay_acked;
    if (way == TO_CLIENT && s->refused_length) ack = s->refused_at;
    if (way == TO_CLIENT && s->state == FLOW_CLOSING && s->client.finished) ack = s->client.next;
    if (signal == SIGNAL_PROBE || signal == SIGNAL_RESET) seq = way == TO_APP ? s->app.acked : s->client.acked;

    compose(p, s, way, seq - (signal == SIGNAL_PROBE || signal == SIGNAL_FIN), ack);
    tcp_of(p)->fin = signal == SIGNAL_FIN;
    tcp_of(p)->rst = signal == SIGNAL_RESET;
    if (signal == SIGNAL_RESET) tcp_of(p)->ack = tcp_of(p)->ack_seq = 0;
    if (replace_payload(skb, p, &w->out, 0)) return 0;

    bool is_foreign = w->decision.decider == DECIDER_DAEMON;
    __u32 ifindex = ifindex_toward(s, way);
    bpf_clone_redirect(skb, ifindex, prepare_redirect(skb, settings, ifindex, note_for(way), is_foreign));
    erase_note(skb);
    return 0;
}

// Sends a clone of the packet with the headers in w->spare and w->out for its payload, and leaves the packet as it is.
// A clone cannot be edited here, but it passes the egress hook before the helper returns.
INLINE void spin_off(struct __sk_buff *skb, struct workspace *w, const struct settings *settings, enum way way) {
    w->spare_way = way;
    leave_note(skb, settings, NOTE_SPARE);
    bpf_clone_redirect(skb, skb->ifindex, 0);
    erase_note(skb);
}

// The egress hook's half of spin_off.
STAGE int become_spare(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    erase_note(skb);
    if (!w || !settings || replace_payload(skb, &w->spare, &w->out, w->out.payload.length)) return DROP;
    if (w->spare_way == TO_DAEMON) return bpf_redirect(settings->relay_ifindex, 0);
    return w->spare_way == TO_APP ? redirect(skb, settings, skb->ifindex, NOTE_FOR_APP, false) : PASS;
}

// A sender that times out joins its segments. If one that is held also has bytes before `limit`, the flow cannot grow
// quiet until they have arrived, so they go through the hook again alone. Returns the program's verdict.
STAGE int resend_before(struct __sk_buff *skb, struct workspace *w, const struct settings *settings, __u32 limit,
                        __u32 note) {
    if (!w || !settings || !is_intact(skb, &w->packet, &w->block)) return STOLEN;
    struct packet *p = &w->packet;
    tcp_of(p)->fin = 0;
    __u32 length = smaller(limit - p->seq, snapshot(w)->mss - (p->tcp_length - sizeof(struct tcphdr)));
    if (resize_payload(skb, p, smaller(length, TEXT_MAX)) || seal_packet(skb, p, &w->block)) return STOLEN;
    return redirect(skb, settings, skb->ifindex, note, false);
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
STAGE int copy_to_daemon(struct __sk_buff *skb, struct packet *p, struct settings *settings, __u32 kind) {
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
