// A flow's life: from the handshake into the table, and out of it.
#pragma once

#include "bpf/limits/events.h"
#include "bpf/limits/receipts.h"
#include "bpf/tcp/send.h"

enum { DEFAULT_MSS = 536 };

// Call under the flow's lock.
INLINE bool is_live(const struct flow *flow, const struct workspace *w) {
    return flow->tag == flow_tag(&w->packet.key) && flow->record.tracking.state != FLOW_ENDED;
}

INLINE bool is_over(const struct flow_tracking *s) {
    bool client_is_done = s->state == FLOW_CLOSING || s->app.acked + s->client_seq_offset == s->client.next;
    return s->client.finished && s->app.finished && !is_split(s) && client_is_done &&
           s->client.acked == to_wire(s, s->app.next);
}

// A settlement takes much stack and cannot be made under a lock, so each program makes it as its last step.
INLINE void settle_later(struct workspace *w, __u64 receipt, __u32 status, bool has_ended) {
    w->settlement.receipt = receipt;
    w->settlement.status |= status;
    w->settlement.has_ended |= has_ended;
}

INLINE void settle_now(struct workspace *w) {
    if (!w->settlement.receipt) return;
    settle_receipt(&w->decision.receipt, &w->settlement);
    w->settlement = (struct settlement){};
}

// Deletes the flow of w->packet.key if its id is the snapshot's. Whoever marks it does the clearing up.
GLOBAL_FUNC int delete_flow(struct workspace *w) {
    struct flow *flow = w ? FIND(flows, &w->packet.key) : NULL;
    if (!flow) return false;
    const struct flow_key *key = &w->packet.key;
    struct flow_tracking *s = &flow->record.tracking;

    bpf_spin_lock(&flow->lock);
    bool was_awaiting_tls = s->state == FLOW_AWAITING_TLS;
    bool is_ours = is_live(flow, w) && s->id == snapshot(w)->id && take_transition(&s->state, TRANSITION_END);
    bpf_spin_unlock(&flow->lock);

    if (!is_ours) return false;
    if (s->receipt) settle_later(w, s->receipt, 0, true);
    if (was_awaiting_tls) count_unmetered(w->decision.decider, s->unmetered);
    if (s->has_reply) ERASE(replies, key);
    if (s->gathered) ERASE(partial_heads, key);
    ERASE(flows, key);
    COUNT_AS(w->decision.decider, flows_closed);
    return true;
}

INLINE void reject(struct workspace *w, enum rejection reason, bool has_passed) {
    report_rejection(&w->decision, &w->packet.key.client, reason, has_passed);
}

// Notes that we have reset the connection, so that its packets that are still on their way are not counted again.
STATIC_FUNC void remember_reset(const struct workspace *w) {
    struct handshake ended = {.was_reset = true};
    STORE(handshakes, &w->packet.key, &ended, BPF_ANY);
}

// `reason` is REJECTED_NO if the reset ends no request that has yet to be counted.
INLINE int reset_both_ends(struct __sk_buff *skb, struct workspace *w, enum rejection reason) {
    if (delete_flow(w) && reason) reject(w, reason, false);
    remember_reset(w);
    send_control_segment(skb, w, TO_APP, SEGMENT_RESET);
    send_control_segment(skb, w, TO_CLIENT, SEGMENT_RESET);
    return DROP;
}

// Starts the snapshot afresh from what the packet itself shows.
GLOBAL_FUNC int init_flow_from_packet(struct __sk_buff *skb, struct workspace *w, bool from_client) {
    if (!w) return 0;
    struct packet *p = &w->packet;
    struct flow_tracking *s = snapshot(w);
    __builtin_memset(&w->entry, 0, sizeof(w->entry));
    w->entry.tag = flow_tag(&p->key);
    s->ifindex = s->egress_ifindex = skb->ifindex;
    const struct mac_addresses *macs = macs_of(p);
    struct mac_addresses *reverse = from_client ? &s->egress_macs : &s->ingress_macs;
    *(from_client ? &s->ingress_macs : &s->egress_macs) = *macs;
    for (int i = 0; i < 6; i++) reverse->words[i] = macs->words[(i + 3) % 6];
    return 0;
}

INLINE void take_egress_path(struct flow_tracking *s, const struct handshake *h) {
    s->egress_ifindex = h->egress_ifindex;
    s->egress_macs = h->egress_macs;
}

// Answers as a closed port would. `h` is the connection's handshake, if any of it is known.
INLINE int reset_sender(struct __sk_buff *skb, struct workspace *w, const struct handshake *h, bool from_client) {
    if (!tcp_of(&w->packet)->ack) return DROP;
    init_flow_from_packet(skb, w, from_client);
    if (h && h->egress_ifindex) take_egress_path(snapshot(w), h);
    snapshot(w)->client.acked = snapshot(w)->app.acked = w->packet.ack;
    send_control_segment(skb, w, from_client ? TO_CLIENT : TO_APP, SEGMENT_RESET);
    COUNT(unknown_resets);
    return DROP;
}

// Inserts the snapshot.
INLINE int insert_flow(void) {
    struct workspace *w = workspace_of(DECIDER_KERNEL); // not passed in, so that a map can take a value from it
    int error = w ? bpf_map_update_elem(&flows, &w->packet.key, &w->entry, BPF_NOEXIST) : -ENOMEM;
    if (!error) COUNT(flows_opened);
    return error;
}

GLOBAL_FUNC int pick_up_flow(struct __sk_buff *skb, struct workspace *w, bool from_client) {
    if (!w) return PASS;
    init_flow_from_packet(skb, w, from_client);
    pick_up(snapshot(w));
    insert_flow();
    return PASS;
}

// A missing entry never means "unlimited" while we enforce, and the app's packet could be one that needs translating.
GLOBAL_FUNC int handle_untracked_segment(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                         bool from_client) {
    if (!w || !settings) return DROP;
    struct packet *p = &w->packet;
    enum port_state port = state_of_port(settings, p->key.server_port);
    if (tcp_of(p)->rst || is_leaving(skb, settings, p->key.server_port)) return PASS;
    if (port == PORT_PICKING_UP || !is_enforcing(settings)) return p->length ? pick_up_flow(skb, w, from_client) : PASS;
    const struct handshake *h = FIND(handshakes, &p->key);
    bool was_reset = h && h->was_reset;
    // The app answers a SYN with a bare ACK while it has an older connection on the same ports.
    if (!from_client && !p->length && !tcp_of(p)->fin && h && !was_reset) return PASS;
    if (from_client && p->length && !was_reset) {
        reject(w, REJECTED_UNKNOWN_CONNECTION, false);
        if (!h) remember_reset(w);
    }
    return reset_sender(skb, w, h, from_client);
}

GLOBAL_FUNC int note_syn(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    if (!w || !settings) return DROP;
    struct packet *p = &w->packet;
    // With an ACK it answers a connection that the host made from one of our ports.
    if (tcp_of(p)->ack) return p->length && !settings->observing ? DROP : PASS;
    if (is_leaving(skb, settings, p->key.server_port)) return PASS;

    const struct handshake *known = FIND(handshakes, &p->key);
    if (!known || known->client_first != p->seq + 1) {
        struct handshake fresh = {.client_first = p->seq + 1,
                                  .mss = p->found.mss ? p->found.mss : DEFAULT_MSS,
                                  .client_scale = p->found.scale_plus_one ? p->found.scale_plus_one - 1 : 0,
                                  .observed = settings->observing};
        STORE(handshakes, &p->key, &fresh, BPF_ANY);
    }
    if (settings->observing) return PASS;
    read_options(p, true);
    // The client sends a SYN's data again once it is connected.
    if (p->length) return replace_payload(skb, p, &w->out, 0) ? DROP : PASS;
    return sum_tcp_header(p) != p->header_sum && write_headers(skb, p) ? DROP : PASS;
}

// Only the app's SYN replaces an entry. It can repeat one after the first request, when its accept queue was full.
GLOBAL_FUNC int note_app_syn(struct __sk_buff *skb, struct workspace *w) {
    if (!w) return PASS;
    struct packet *p = &w->packet;
    struct handshake *h = FIND(handshakes, &p->key);
    const struct flow *older = FIND(flows, &p->key);
    if (older && older->record.tracking.id != p->seq + 1 && (h || older->record.tracking.state != FLOW_PREEXISTING)) {
        snapshot(w)->id = older->record.tracking.id;
        delete_flow(w);
    }
    if (!tcp_of(p)->ack) return pick_up_flow(skb, w, false);
    if (!h) return PASS;

    h->untouchable = p->found.multipath || p->ack != h->client_first;
    h->answered = h->observed || !h->untouchable; // otherwise it answers some other SYN than the one that we noted
    h->app_first = p->seq + 1;
    h->egress_ifindex = skb->ifindex;
    h->egress_macs = *macs_of(p);
    h->mss = smaller(h->mss, p->found.mss ? p->found.mss : DEFAULT_MSS);
    h->sack = p->found.sack_permitted;
    h->timestamps = p->found.timestamp_at != 0;
    h->app_timestamp = timestamp_of(p);
    h->app_window = bpf_ntohs(tcp_of(p)->window);
    h->app_scale = p->found.scale_plus_one ? p->found.scale_plus_one - 1 : 0;
    if (!p->found.scale_plus_one) h->client_scale = 0;

    return PASS;
}

// Moves a finished handshake into the table. Returns false if the packet should be dropped and sent again.
GLOBAL_FUNC int establish(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    if (!w || !settings) return false;
    struct packet *p = &w->packet;
    struct handshake *h = FIND(handshakes, &p->key);
    if (!h || !h->answered || !tcp_of(p)->ack || tcp_of(p)->rst || p->ack != h->app_first) return true;

    init_flow_from_packet(skb, w, true);
    struct flow_tracking *s = snapshot(w);
    s->client.next = s->client_sent = s->app.acked = h->client_first;
    s->app.next = s->client.acked = s->id = h->app_first;
    s->app_told = h->app_first - 1;
    s->client.scale = h->client_scale;
    s->client.timestamp = timestamp_of(p);
    s->app.scale = h->app_scale;
    s->app.timestamp = h->app_timestamp;
    s->app.window = s->app.widest = h->app_window;
    s->app.heard_at = settings->tick;
    s->mss = h->mss;
    take_egress_path(s, h);
    s->sack = h->sack;
    s->timestamps = h->timestamps;
    s->streak = 255;
    take_transition(&s->state, TRANSITION_ESTABLISH);
    if (h->untouchable) {
        pick_up_flow(skb, w, true);
    } else {
        int error = insert_flow();
        if (error == -ENOMEM) return settings->observing;
        if (error == -E2BIG) {
            COUNT(flow_table_full);
            reject(w, REJECTED_TABLE_FULL, !is_enforcing(settings));
            h->answered = false;
            h->was_reset = true;
            return true;
        }
    }
    ERASE(handshakes, &p->key);
    return true;
}

// Notes what any packet says of its sender. Call under the flow's lock, for an acknowledgement that is acceptable.
INLINE void note_acknowledgement(struct end *end, struct packet *p) {
    if (p->found.timestamp_at) end->timestamp = later(end->timestamp, timestamp_of(p));
    if (before(p->ack, end->acked)) return;
    end->acked = p->ack;
    end->window = (__u32)bpf_ntohs(tcp_of(p)->window) << end->scale;
    end->widest = larger(end->widest, end->window);
}

// All that an adopted flow needs is to know when it is over.
INLINE void track_preexisting(struct end *end, struct packet *p) {
    if (tcp_of(p)->ack) end->acked = p->ack;
    if (tcp_of(p)->fin) end->next = p->seq + p->length + 1;
    end->finished |= tcp_of(p)->fin || tcp_of(p)->rst;
}

INLINE void stop_reading(struct flow_tracking *s, enum unmetered reason, enum unmetered_count when) {
    s->response.phase = PHASE_OPAQUE;
    s->unmetered = reason;
    s->unmetered_count = when;
    s->body_left = 0;
    s->queueing = false;
}

// From here on the flow's bytes pass unread, but its sequence numbers are still translated. Call under its lock.
INLINE void give_up(struct flow_tracking *s, enum unmetered reason, enum unmetered_count when) {
    if (take_transition(&s->state, TRANSITION_GIVE_UP)) stop_reading(s, reason, when);
}

// For new bytes from the client of a flow that we do not follow. Call under its lock.
INLINE void note_unfollowed_bytes(struct flow_tracking *s, struct workspace *w) {
    w->arrival.is_copied = s->copy_left;
    s->copy_left -= smaller(s->copy_left, w->packet.length);
    if (s->unmetered_count != COUNT_AT_NEXT_REQUEST) return;
    s->unmetered_count = COUNTED;
    w->arrival.unmetered = s->unmetered;
}

// Why the daemon cannot be given a packet, if so.
INLINE enum unmetered why_no_daemon(const struct settings *settings) {
    if (!settings->serving) return UNMETERED_STOPPED;
    if (settings->observing) return UNMETERED_OBSERVED;
    return daemon_is_alive(settings) ? UNMETERED_NO : UNMETERED_DAEMON_DOWN;
}

INLINE bool must_reset(const struct settings *settings, enum unmetered no_daemon) {
    return no_daemon == UNMETERED_DAEMON_DOWN && settings->resets_when_daemon_down;
}

// In observe mode, a flow that has never been edited stays so, to the last bit of each header.
INLINE bool is_only_watched(const struct flow_tracking *s, const struct settings *settings) {
    return settings->observing && !(s->client_seq_offset | s->app_seq_offset | s->edit_length) && !is_split(s);
}
