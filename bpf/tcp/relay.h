// Steers a split flow's packets to and from the daemon's two sockets, and takes the flow back.
#pragma once

#include "bpf/tcp/flows.h"

// A daemon that is only slow still has its sockets. One that has died has mostly reset its connections itself.
enum { RELAY_TIMEOUT_US = 10 * 1000 * 1000 };

INLINE bool same_positions(const struct flow_tracking *s, const struct positions *at) {
    return s->client.next == at->client_next && s->client.acked == at->client_acked && s->app.next == at->app_next &&
           s->app.acked == at->app_acked;
}

// A busy client acknowledges a response only with its next request, so the daemon never sees a rest. It offers the
// positions in advance, and the packet that reaches them does the rejoining. Call under the flow's lock.
INLINE bool try_rejoin(struct flow_record *record) {
    struct flow_tracking *s = &record->tracking;
    if (s->state != FLOW_OFFERED || !same_positions(s, &record->offer)) return false;
    s->client_seq_offset = s->client.next - s->app.acked;
    s->app_seq_offset = s->client.acked - s->app.next;
    s->app_told = s->app.next - 1; // the daemon's socket may still owe it an ACK
    s->body_left = 0;
    s->client_sent = s->client.next;
    s->streak = s->parks = 0;
    s->queueing = false;
    s->started = true;
    take_transition(&s->state, TRANSITION_REJOIN);
    if (s->unmetered) give_up(s, s->unmetered, COUNTED); // the daemon has counted it
    return true;
}

// Notes a packet of a split flow. Returns whether it must wait behind those that the daemon holds.
INLINE bool note_relayed(struct flow_tracking *s, struct end *sender, struct workspace *w) {
    struct packet *p = &w->packet;
    if (!p->length && !tcp_of(p)->fin) return false;
    if (s->queueing && !w->arrival.is_replayed) return true;
    w->arrival.is_repeat = before(p->seq, sender->next);
    sender->next = later(sender->next, p->seq + p->length + tcp_of(p)->fin);
    sender->finished |= tcp_of(p)->fin;
    return false;
}

// Reading the clock can wait for a packet that is sent again.
INLINE bool relay_is_gone(struct workspace *w, const struct settings *settings) {
    return snapshot(w)->daemon_id != settings->daemon_id ||
           (w->arrival.is_repeat && boot_time_us() > settings->alive_until_us + RELAY_TIMEOUT_US);
}

INLINE void exchange_aliases(struct packet *p) {
    if (!p->is_ipv6) return;
    exchange_relay_alias(ipv6_source(p));
    exchange_relay_alias(ipv6_destination(p));
}

GLOBAL_FUNC int to_relay(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                         bool from_client) {
    if (!w || !settings) return DROP;
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);

    // A new repair socket discards data that comes with an older acknowledgement.
    const struct end *sender = from_client ? &s->client : &s->app;
    if ((p->length || tcp_of(p)->fin) && before(p->ack, sender->acked)) {
        tcp_of(p)->ack_seq = bpf_htonl(sender->acked);
        tcp_of(p)->window = bpf_htons(sender->window >> sender->scale);
    }
    // The peers never see the sockets' own clock, so they have no echo of it to give.
    if (p->found.timestamp_at) *option_word(p, p->found.timestamp_at + 4) = 0;
    tcp_of(p)->urg = 0;
    exchange_aliases(p);
    set_frame_kind(ethernet(p)->h_dest, FRAME_RELAYED);
    if (write_headers(skb, p)) return DROP;
    // Straight into the namespace saves a queue. Only an ingress hook may, and loopback's packets would keep their
    // route.
    if (!from_client || skb->ifindex == LOOPBACK_IFINDEX) return bpf_redirect(settings->relay_ifindex, 0);
    bpf_skb_change_type(skb, PACKET_HOST);
    return bpf_redirect_peer(settings->relay_ifindex, 0);
}

// Linux sizes segments by the widest window that it has seen, and after the rejoin would wait 200 ms before each one
// that no longer fits. So the daemon's sockets show none wider than the end that they play ever did. The app gets half,
// since it will ignore the next request's window if that is the smaller.
//
// An upload from far away needs a wider window than the app, which is next to us, will ever show. So a bare ACK to the
// client keeps its window if the app's own holds several full segments. The response then narrows it for the rejoin.
INLINE void narrow_window(struct packet *p, const struct end *played, enum direction direction, __u32 mss) {
    if (direction == TO_CLIENT && !p->length && played->widest >= 4 * mss) return;
    __u32 widest = (direction == TO_APP ? played->widest / 2 : played->widest) >> played->scale;
    tcp_of(p)->window = bpf_htons(smaller(bpf_ntohs(tcp_of(p)->window), larger(widest, 1)));
}

// Whatever leaves the private namespace: the sockets' segments, and held packets that go through their hook afresh.
INLINE int return_from_relay(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    struct packet *p = &w->packet;
    if (skb->protocol == bpf_htons(PROBE_ETHERTYPE)) return bpf_redirect(settings->relay_ifindex, 0);
    if (read_headers(skb, p) != PACKET_TCP) return DROP;
    enum frame_kind kind = ethernet(p)->h_dest[ETH_ALEN - 1];
    if (kind == FRAME_RELAYED) exchange_aliases(p);
    bool for_app = kind == FRAME_RELAYED ? state_of_port(settings, tcp_of(p)->dest) != PORT_IGNORED
                                         : kind == FRAME_CLIENT_REPLAYED;
    if (!read_segment(skb, p, for_app)) return DROP;
    struct flow *flow = bpf_map_lookup_elem(&flows, &p->key);
    if (!flow && for_app && kind == FRAME_RELAYED) { // the client's own port may have the number of one of ours
        for_app = false;
        read_flow_key(p, for_app);
        flow = bpf_map_lookup_elem(&flows, &p->key);
    }
    if (!flow) return DROP;

    struct flow_tracking *s = &flow->record.tracking;
    enum direction direction = for_app ? TO_APP : TO_CLIENT;
    __u32 cb_tag = for_app ? TAG_CLIENT_REPLAYED : TAG_APP_REPLAYED;
    // No peer may see a clock step back, whatever that clock's rate, or PAWS drops the packet.
    const struct end *played = for_app ? &s->client : &s->app;
    if (p->found.timestamp_at) *option_word(p, p->found.timestamp_at) = bpf_htonl(played->timestamp);
    if (kind == FRAME_RELAYED) {
        if (!is_split(s)) return DROP;
        note_own_checksum(p);
        narrow_window(p, played, direction, s->mss);
        if (!for_app && tcp_of(p)->ack) s->relay_acked = later(s->relay_acked, p->ack);
        cb_tag = cb_tag_toward(direction);
        skb->mark = s->mark;
    }
    address_frame(p, s, direction);
    return write_headers(skb, p) ? DROP : redirect(skb, settings, ifindex_toward(s, direction), cb_tag, true);
}
