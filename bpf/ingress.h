// The path of a packet from a client.
#pragma once

#include "bpf/client_segment.h"
#include "bpf/tcp/icmp.h"

// Call under the flow's lock. Whatever step follows, the app will learn of the client's acknowledgement.
INLINE void take_snapshot(struct workspace *w, struct flow_tracking *s) {
    if (!is_split(s)) {
        __u32 acked = to_app(s, s->client.acked, false);
        w->arrival.has_news |= acked != s->app_told;
        s->app_told = acked;
    }
    *snapshot(w) = *s;
}

INLINE enum step track_client_segment(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                      struct flow *flow) {
    struct packet *p = &w->packet;
    struct flow_record *record = &flow->record;
    struct flow_tracking *s = &record->tracking;
    __u32 verified_at = record->head_checksum.at - 1;
    if (overlaps(p, record->head_checksum.at, record->head_checksum.length)) {
        w->entry.record.head_checksum = record->head_checksum;
        if (matches_head_checksum(skb, w, settings)) verified_at = w->entry.record.head_checksum.at;
    }

    enum step step = STEP_DROP;
    bool has_rejoined = false;
    bpf_spin_lock(&flow->lock);
    if (is_live(flow, w)) {
        s->client.heard_at = settings->tick;
        if (s->state == FLOW_PREEXISTING) {
            track_preexisting(&s->client, p);
            if (p->length) note_unfollowed_bytes(s, w);
            step = STEP_PASS_UNCHANGED;
        } else {
            bool was_held = is_held(s), was_waiting = hold_must_wait(s);
            bool is_believed = note_client(s, p);
            if (is_believed) {
                s->ifindex = skb->ifindex;
                s->ingress_macs = *macs_of(p);
            }
            has_rejoined = try_rejoin(record);
            w->arrival.expected_daemon = is_held(s) || s->queueing;
            step = classify_client_segment(record, w, settings, is_believed, verified_at);
            w->arrival.wakes_daemon = step == STEP_PASS_LAST ? was_held : was_waiting && !hold_must_wait(s);
        }
    }
    take_snapshot(w, s);
    bpf_spin_unlock(&flow->lock);

    if (has_rejoined) COUNT(rejoins);
    return step;
}

INLINE enum step inspect(struct __sk_buff *skb, struct workspace *w, struct settings *settings, struct flow *flow) {
    struct flow_record *record = &flow->record;
    w->arrival.gathered = snapshot(w)->gathered;
    w->arrival.gathered_at = snapshot(w)->client.next;
    w->entry.record.head_checksum.piece_length = record->head_checksum.piece_length;
    w->entry.record.proxy_source = record->proxy_source;
    w->in.length = 0;
    enum judgement judgement = judge_request(skb, w, settings);
    w->arrival.head_bytes = w->in.length;
    if (judgement == JUDGED_ALLOWED) checksum_head(w, settings, w->request_head.length);

    bpf_spin_lock(&flow->lock);
    bool is_claimed = is_live(flow, w) && record->tracking.state == FLOW_DECIDING;
    enum step step = is_claimed ? commit(record, w, judgement) : STEP_DROP;
    *snapshot(w) = record->tracking;
    bpf_spin_unlock(&flow->lock);

    if (!is_claimed) { // it was reset meanwhile
        if (judgement == JUDGED_ALLOWED) settle_later(w, w->decision.verdict.receipt, 0, true);
        bpf_map_delete_elem(&replies, &w->packet.key);
    }
    return step;
}

// The daemon reads heads of up to 64 KiB, and must see that a longer one is so.
enum { OBSERVED_BYTES_MAX = (64 << 10) + TEXT_MAX };

// Lets the packet and all that follow it pass. In observe mode the daemon counts the request, if this is its start.
INLINE enum step stop_following(struct flow_tracking *s, struct workspace *w, enum unmetered no_daemon) {
    struct packet *p = &w->packet;
    if (s->response.phase != PHASE_OPAQUE) {
        w->arrival.is_observed = no_daemon == UNMETERED_OBSERVED && p->seq == s->client.next && !s->body_left;
        give_up(s, no_daemon, w->arrival.is_observed ? COUNT_AFTER_RESPONSE : COUNT_AT_NEXT_REQUEST);
        if (p->length) note_unfollowed_bytes(s, w);
        if (w->arrival.is_observed) s->copy_left = OBSERVED_BYTES_MAX - smaller(p->length, OBSERVED_BYTES_MAX);
    }
    return accept_bytes(s, p);
}

// For a packet that needs a daemon when there is none to have it.
STATIC_FUNC enum step do_without_daemon(struct workspace *w, const struct settings *settings, struct flow *flow,
                                        enum unmetered no_daemon) {
    struct packet *p = &w->packet;
    struct flow_tracking *s = &flow->record.tracking;
    enum step step = STEP_DROP;

    bpf_spin_lock(&flow->lock);
    if (is_live(flow, w) && is_split(s)) {
        s->queueing = false;
    } else if (is_live(flow, w)) {
        take_transition(&s->state, TRANSITION_RESUME);
        s->queueing = false;
        if (w->arrival.expected_daemon && !w->arrival.is_replayed && no_daemon != UNMETERED_OBSERVED) {
            step = STEP_AGAIN;
        } else if (after(p->seq, s->client.next + w->arrival.gathered) && no_daemon != UNMETERED_OBSERVED) {
            step = STEP_ACK_ONLY; // the client sends it all again in order, and the kernel may well decide that alone
        } else if (must_reset(settings, no_daemon)) {
            w->arrival.rejection = REJECTED_DAEMON_DOWN;
            step = STEP_RESET;
        } else {
            step = stop_following(s, w, no_daemon);
        }
    }
    *snapshot(w) = *s;
    bpf_spin_unlock(&flow->lock);
    return step;
}

// Does what the steps under the flow's lock could only take note of, since no helper can be called there.
GLOBAL_FUNC int report_arrival(struct __sk_buff *skb, struct workspace *w, struct settings *settings, __u32 step,
                               bool from_client) {
    if (!w || !settings) return 0;
    const struct arrival *arrival = &w->arrival;
    enum unmetered unmetered = arrival->unmetered;
    if (arrival->is_observed && w->packet.length) unmetered = copy_for_observing(skb, w, settings);
    if (arrival->is_copied && settings->observing) copy_to_daemon(skb, &w->packet, settings, FRAME_OBSERVED_MORE);
    if (unmetered) count_unmetered(DECIDER_KERNEL, unmetered);
    if (unmetered == UNMETERED_TLS)
        count_at_listener(DECIDER_KERNEL, snapshot(w)->ifindex, w->packet.key.server_port, true);
    if (arrival->rejection) reject(w, arrival->rejection, is_only_watched(snapshot(w), settings));
    if (!arrival->wakes_daemon) return 0;
    if (step == STEP_PASS_LAST) delete_flow(w); // first, so that the daemon finds the flow gone
    copy_to_daemon(skb, &w->packet, settings, from_client ? FRAME_WAKE : FRAME_APP_WAKE);
    return 0;
}

INLINE int pass_to_app(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    if (is_only_watched(s, settings) && !w->arrival.gathered) return PASS;
    translate_for_app(p, s);
    if (s->mark) skb->mark = s->mark;
    if (w->arrival.gathered) send_gathered(skb, w, settings, TO_APP);
    if (write_headers(skb, p)) return DROP;
    // The gathered pieces wait in a queue, which this one must not overtake.
    return w->arrival.gathered ? redirect(skb, settings, skb->ifindex, TAG_FOR_APP, false) : PASS;
}

// Returns false if the daemon turns out to be gone.
GLOBAL_FUNC int hand_to_daemon(struct __sk_buff *skb, struct workspace *w, struct settings *settings, bool parks) {
    if (!w) return false;
    if (w->arrival.gathered) send_gathered(skb, w, settings, TO_DAEMON);
    if (parks) COUNT(parked);
    return copy_to_daemon(skb, &w->packet, settings, parks ? FRAME_PARKED : FRAME_CLIENT_HELD);
}

// Passes on the acknowledgement of a packet that does not pass itself, and repeats our FIN until the app has it.
INLINE void tell_app(struct __sk_buff *skb, struct workspace *w) {
    const struct flow_tracking *s = snapshot(w);
    bool owes_fin = s->state == FLOW_CLOSING && s->app.acked + s->client_seq_offset != s->client.next;
    if (owes_fin || w->arrival.has_news) send_control_segment(skb, w, TO_APP, owes_fin ? SEGMENT_FIN : SEGMENT_ACK);
}

GLOBAL_FUNC int recall_reply(struct workspace *w) {
    COUNT(repeated_replies);
    const struct kept_reply *kept = w ? FIND(replies, &w->packet.key) : NULL;
    if (!kept) return false;
    w->out.payload.length = 0;
    put_array(&w->out.payload, kept->bytes, REPLY_MAX, snapshot(w)->edit_length);
    return true;
}

// Turns the packet into the reply in w->out.
GLOBAL_FUNC int turn_into_reply(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    if (!w || !settings) return DROP;
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    if (s->state != FLOW_CLOSING) tell_app(skb, w);
    compose(p, s, TO_CLIENT, s->edit_at + s->app_seq_offset, s->refused_at + s->refused_length);
    tcp_of(p)->psh = 1;
    if (write_draft(skb, p, &w->out, w->out.payload.length)) return DROP;
    __u32 ifindex = s->egress_ifindex;
    if (s->state != FLOW_CLOSING) return redirect(skb, settings, ifindex, TAG_FOR_CLIENT, false);

    bpf_clone_redirect(skb, ifindex, prepare_redirect(skb, settings, ifindex, TAG_FOR_CLIENT, false));
    tell_app(skb, w);
    return DROP;
}

// Up to where a held flow's bytes may still pass.
INLINE __u32 passable_end(const struct flow_tracking *s) {
    return s->client.next + (s->state == FLOW_HELD_FOR_RESPONSE ? 0 : smaller(s->body_left, 1 << 30));
}

GLOBAL_FUNC int apply_unusual_client_action(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                            __u32 step) {
    if (!w || !settings) return DROP;
    switch (step) {
    case STEP_PASS_UNCHANGED:
        return PASS;
    case STEP_RELAY:
        return relay_is_gone(w, settings) ? reset_both_ends(skb, w, REJECTED_RELAY_FAILED)
                                          : to_relay(skb, w, settings, true);
    case STEP_AGAIN:
        return redirect(skb, settings, skb->ifindex, TAG_CLIENT_REPLAYED, false);
    case STEP_HOLD:
        if (!blocks_split(snapshot(w), &w->packet, passable_end(snapshot(w)))) break;
        return resend_before(skb, w, settings, passable_end(snapshot(w)), TAG_CLIENT_REPLAYED);
    case STEP_CUT_OFF:
        send_control_segment(skb, w, TO_APP, SEGMENT_RESET);
        return DROP;
    }
    if (is_only_watched(snapshot(w), settings)) return PASS;
    if (step == STEP_RESET) return reset_both_ends(skb, w, REJECTED_NO);
    if (snapshot(w)->state != FLOW_DROPPED) tell_app(skb, w);
    if (step == STEP_ANSWER_FIN) send_control_segment(skb, w, TO_CLIENT, SEGMENT_ACK);
    return DROP;
}

// Returns the program's verdict.
INLINE int apply_client_action(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                               enum step step) {
    if (step == STEP_PASS_LAST) delete_flow(w);
    if (step == STEP_PASS || step == STEP_PASS_LAST) return pass_to_app(skb, w, settings);
    if (step == STEP_REPEAT_REPLY && !recall_reply(w)) return DROP;
    if (step == STEP_REPLY || step == STEP_REPEAT_REPLY) return turn_into_reply(skb, w, settings);
    return apply_unusual_client_action(skb, w, settings, step);
}

// Passing the first fragment would let a request round us, and the rest cannot be translated.
GLOBAL_FUNC int handle_fragment(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                bool from_client) {
    if (!w || !settings) return DROP;
    read_flow_key(&w->packet, from_client);
    const struct flow *flow = FIND(flows, &w->packet.key);
    if (flow ? flow->record.tracking.state == FLOW_PREEXISTING
             : is_leaving(skb, settings, w->packet.key.server_port) || !settings->serving) {
        return PASS;
    }
    bool passes = flow ? is_only_watched(&flow->record.tracking, settings) : settings->observing;
    reject(w, REJECTED_FRAGMENT, passes);
    return passes ? PASS : DROP;
}

INLINE int from_client(struct __sk_buff *skb, struct workspace *w, struct settings *settings, bool is_replayed) {
    struct packet *p = &w->packet;
    enum packet_kind kind = read_headers(skb, p);
    if (kind == PACKET_OTHER) return PASS;
    if (kind == PACKET_ICMP) return translate_icmp(skb, w, settings);
    bool hides_ports = kind == PACKET_ODD && !tcp_of(p)->dest;
    if (state_of_port(settings, tcp_of(p)->dest) == PORT_IGNORED && !hides_ports) return PASS;
    if (kind == PACKET_ODD || !read_segment(skb, p, true)) return handle_fragment(skb, w, settings, true);
    if (tcp_of(p)->syn) return note_syn(skb, w, settings);

    struct flow *flow = bpf_map_lookup_elem(&flows, &p->key);
    if (!flow) {
        if (!establish(skb, w, settings)) return DROP;
        if (!(flow = bpf_map_lookup_elem(&flows, &p->key))) return handle_untracked_segment(skb, w, settings, true);
    }

    w->arrival = (struct arrival){.is_replayed = is_replayed};
    enum step step = track_client_segment(skb, w, settings, flow);
    if (step == STEP_INSPECT) step = inspect(skb, w, settings, flow);
    if (step == STEP_HOLD || step == STEP_PARK) {
        enum unmetered no_daemon = why_no_daemon(settings);
        if (!no_daemon && !hand_to_daemon(skb, w, settings, step == STEP_PARK)) {
            no_daemon = UNMETERED_DAEMON_DOWN;
            w->arrival.expected_daemon = true;
        }
        if (no_daemon) step = do_without_daemon(w, settings, flow, no_daemon);
    }
    if (w->arrival.has_report) report_arrival(skb, w, settings, step, true);
    int verdict = apply_client_action(skb, w, settings, step);
    if (w->arrival.head_bytes) wipe(&w->in, w->arrival.head_bytes);
    if (is_over(snapshot(w))) delete_flow(w);
    return verdict;
}
