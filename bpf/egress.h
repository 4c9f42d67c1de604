// The path of a packet from the app.
#pragma once

#include "bpf/http/rate_headers.h"
#include "bpf/http/response.h"
#include "bpf/ingress.h"

// What is to become of a packet with new bytes, decided before the flow is locked.
struct plan {
    enum following following;
    enum unmetered no_daemon; // to the daemon, if it is needed
    __u32 rate_headers_length;
};

// A handshake or an alert, which are all that a TLS server can open with.
GLOBAL_FUNC int begins_tls_record(struct __sk_buff *skb, const struct workspace *w) {
    __u8 first[2] = {};
    if (w && w->packet.length >= sizeof(first)) bpf_skb_load_bytes(skb, payload_at(&w->packet), first, sizeof(first));
    return (first[0] == 0x16 || first[0] == 0x15) && first[1] == 3;
}

INLINE void plan_app_segment(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                             const struct flow_record *record, struct plan *plan) {
    const struct packet *p = &w->packet;
    const struct flow_tracking *s = &record->tracking;
    struct progress *progress = &w->progress;
    plan->following = follow_response(skb, w);

    w->entry.record.rate_headers = record->rate_headers;
    // The app's own 429 describes a limit of its own, which the client must heed in place of ours.
    bool is_own_refusal = progress->status && keeps_own_rate_headers(&w->response_head);
    __u8 styles = is_enforcing(settings) && progress->status && !is_own_refusal ? record->rate_headers.styles : 0;
    if (s->state == FLOW_AWAITING_TLS) progress->is_tls = begins_tls_record(skb, w);
    bool is_awkward = (w->response_head.styles & styles) ||
                      p->seq + progress->fields_at - (s->client.acked - s->app_seq_offset) > BEFORE_RATE_HEADERS_MAX;
    if (plan->following == FOLLOWING_NEEDS_DAEMON || (styles && is_awkward)) {
        plan->no_daemon = why_no_daemon(settings);
        // With no daemon to replace the app's own headers, they stand.
        if (!plan->no_daemon) plan->following = FOLLOWING_NEEDS_DAEMON;
    } else if (plan->following == FOLLOWING_TOO_EARLY && settings->observing) {
        *plan = (struct plan){.following = FOLLOWING_NEEDS_DAEMON, .no_daemon = UNMETERED_OBSERVED};
    } else if (styles) {
        write_start_with_rate_headers(w, progress->fields_at);
        plan->rate_headers_length = w->out.payload.length - progress->fields_at;
    }
}

// Call under the flow's lock, like the next.
INLINE enum step accept_progress(struct flow_tracking *s, struct workspace *w, __u32 rate_headers_length) {
    struct packet *p = &w->packet;
    struct progress *progress = &w->progress;
    s->response = progress->framing;
    progress->has_rate_headers = rate_headers_length;
    if (rate_headers_length) {
        s->edit_at = p->seq + progress->fields_at;
        s->edit_length = rate_headers_length;
    }
    if (s->receipt) {
        bool has_ended = s->response.phase == PHASE_IDLE || tcp_of(p)->fin || s->unmetered;
        if (has_ended || progress->status) settle_later(w, s->receipt, progress->status, has_ended);
        if (has_ended || (progress->status && !s->holds_slots)) s->receipt = s->holds_slots = 0;
    }
    if (s->unmetered_count == COUNT_AFTER_RESPONSE) s->unmetered_count = COUNT_AT_NEXT_REQUEST;
    s->app.next = p->seq + p->length + tcp_of(p)->fin;
    s->app.finished |= tcp_of(p)->fin;
    return STEP_PASS;
}

// A forwarded flow's packets can be on two CPUs at once. Then the plan is out of date, but content needs none.
INLINE bool lies_within_content(const struct flow_tracking *s, struct workspace *w) {
    __u32 fresh = w->packet.seq + w->packet.length - s->app.next;
    struct framing framing = s->response;
    if (skip_body(&framing, fresh) != fresh) return false;
    w->progress = (struct progress){.framing = framing};
    return true;
}

// Returns whether the connection may go on. One that is not TLS after all would otherwise be a way round the limits.
INLINE bool settle_tls_opening(struct flow_tracking *s, struct workspace *w, const struct settings *settings) {
    take_transition(&s->state, TRANSITION_SEE_ANSWER);
    if (w->progress.is_tls) {
        w->arrival.unmetered = s->unmetered = UNMETERED_TLS;
        return true;
    }
    s->unmetered_count = COUNT_AT_NEXT_REQUEST;
    if (!settings->serving) {
        w->arrival.unmetered = UNMETERED_STOPPED;
        return true;
    }
    w->arrival.rejection = REJECTED_NOT_TLS;
    return is_only_watched(s, settings);
}

INLINE enum step classify_app_segment(struct flow_tracking *s, struct workspace *w, const struct settings *settings,
                                      const struct plan *plan, bool is_planned) {
    struct packet *p = &w->packet;
    if (is_split(s)) return note_relayed(s, &s->app, w) ? STEP_HOLD : STEP_RELAY;
    if (s->state == FLOW_DROPPED) return STEP_DROP;
    if (tcp_of(p)->rst)
        return p->seq == s->app.next || p->seq == s->app_told || s->state == FLOW_HELD_FOR_RESPONSE ? STEP_PASS_LAST
                                                                                                    : STEP_PASS;
    if ((!p->length && !tcp_of(p)->fin) || !after(p->seq + p->length + tcp_of(p)->fin, s->app.next)) return STEP_PASS;
    if (s->state == FLOW_HELD_FOR_RESPONSE && !plan->no_daemon) return STEP_HOLD;

    bool is_stale = !is_planned || s->app.next != w->progress.from || s->response.phase != w->progress.phase_before;
    if (is_stale && is_planned && s->state != FLOW_AWAITING_TLS && lies_within_content(s, w))
        return accept_progress(s, w, 0);
    if (is_stale && !is_only_watched(s, settings)) return STEP_DROP;
    if (plan->following == FOLLOWING_TOO_EARLY) return STEP_DROP;
    if (s->state == FLOW_AWAITING_TLS && !settle_tls_opening(s, w, settings)) return STEP_RESET;
    if (plan->following == FOLLOWING_NEEDS_DAEMON && !plan->no_daemon) {
        take_transition(&s->state, TRANSITION_HOLD_RESPONSE);
        return STEP_HOLD;
    }
    if (plan->following == FOLLOWING_NEEDS_DAEMON && must_reset(settings, plan->no_daemon)) {
        w->arrival.rejection = REJECTED_DAEMON_DOWN;
        return STEP_RESET;
    }
    if (s->state == FLOW_HELD_FOR_RESPONSE) take_transition(&s->state, TRANSITION_RESUME);
    if (is_stale || plan->following == FOLLOWING_NEEDS_DAEMON) {
        give_up(s, is_stale ? UNMETERED_OBSERVED : plan->no_daemon, COUNT_AT_NEXT_REQUEST);
        w->progress.framing = s->response;
    }
    return accept_progress(s, w, plan->rate_headers_length);
}

INLINE enum step track_app_segment(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                   struct flow *flow) {
    struct packet *p = &w->packet;
    struct flow_record *record = &flow->record;
    struct flow_tracking *s = &record->tracking;
    struct plan plan = {};
    w->progress = (struct progress){.framing = s->response, .from = s->app.next};
    w->progress.phase_before = w->progress.framing.phase;
    bool is_planned = (p->length || tcp_of(p)->fin) && after(p->seq + p->length + tcp_of(p)->fin, w->progress.from) &&
                      !is_split(s) && s->state != FLOW_PREEXISTING;
    if (is_planned) plan_app_segment(skb, w, settings, record, &plan);
    if (s->state == FLOW_HELD_FOR_RESPONSE) plan.no_daemon = why_no_daemon(settings);

    enum step step = STEP_DROP;
    bpf_spin_lock(&flow->lock);
    if (is_live(flow, w)) {
        s->app.heard_at = settings->tick;
        if (s->state == FLOW_PREEXISTING) {
            track_preexisting(&s->app, p);
            step = tcp_of(p)->rst ? STEP_PASS_LAST : STEP_PASS_UNCHANGED;
        } else {
            bool was_held = is_held(s), was_waiting = hold_must_wait(s);
            s->egress_ifindex = skb->ifindex;
            s->egress_macs = *macs_of(p);
            if (tcp_of(p)->ack && !tcp_of(p)->rst) note_acknowledgement(&s->app, p);
            if (!before(s->app.acked + s->client_seq_offset, record->head_checksum.at + record->head_checksum.length))
                record->head_checksum.length = 0;
            step = classify_app_segment(s, w, settings, &plan, is_planned);
            w->arrival.wakes_daemon = step == STEP_PASS_LAST ? was_held : was_waiting && !hold_must_wait(s);
        }
    }
    *snapshot(w) = *s;
    if (s->edit_length) w->entry.record.rate_headers = record->rate_headers;
    bpf_spin_unlock(&flow->lock);
    return step;
}

INLINE int pass_to_client(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    const struct progress *progress = &w->progress;
    if (progress->is_stray) COUNT(framing_lost);
    if (s->mark) skb->mark = s->mark;
    if (!(s->client_seq_offset | s->app_seq_offset | s->edit_length) && s->state != FLOW_HELD_FOR_RESPONSE) return PASS;

    translate_for_client(p, s);
    __u32 kept = s->edit_at - p->seq;
    bool carries_rate_headers = s->edit_length && !s->refused_length && kept && kept <= p->length;
    return (carries_rate_headers ? insert_rate_headers(skb, w, settings, kept, progress->has_rate_headers)
                                 : write_headers(skb, p))
               ? DROP
               : PASS;
}

INLINE int apply_app_action(struct __sk_buff *skb, struct workspace *w, struct settings *settings, enum step step) {
    switch (step) {
    case STEP_PASS_UNCHANGED:
        return PASS;
    case STEP_RELAY:
        return relay_is_gone(w, settings) ? reset_both_ends(skb, w, REJECTED_RELAY_FAILED)
                                          : to_relay(skb, w, settings, false);
    case STEP_RESET:
        return reset_both_ends(skb, w, REJECTED_NO);
    case STEP_HOLD:
        // If the daemon turns out to be gone, the packet comes round again and finds that known.
        if (!copy_to_daemon(skb, &w->packet, settings, FRAME_APP_HELD)) {
            return redirect(skb, settings, skb->ifindex, TAG_APP_REPLAYED, false);
        }
        if (!blocks_split(snapshot(w), &w->packet, snapshot(w)->app.next)) return STOLEN;
        return resend_before(skb, w, settings, snapshot(w)->app.next, TAG_APP_REPLAYED);
    case STEP_DROP:
        return is_only_watched(snapshot(w), settings) ? PASS : STOLEN;
    default:
        return pass_to_client(skb, w, settings);
    }
}

INLINE int from_app(struct __sk_buff *skb, struct workspace *w, struct settings *settings, bool is_replayed) {
    struct packet *p = &w->packet;
    enum packet_kind kind = read_headers(skb, p);
    if (kind == PACKET_OTHER || kind == PACKET_ICMP || state_of_port(settings, tcp_of(p)->source) == PORT_IGNORED)
        return PASS;
    if (kind == PACKET_ODD || !read_segment(skb, p, false)) return handle_fragment(skb, w, settings, false);
    if (tcp_of(p)->syn) return note_app_syn(skb, w);
    if (skb->sk && !is_replayed) note_own_checksum(p);
    struct flow *flow = bpf_map_lookup_elem(&flows, &p->key);
    if (!flow) return handle_untracked_segment(skb, w, settings, false);

    w->arrival = (struct arrival){.is_replayed = is_replayed};
    enum step step = track_app_segment(skb, w, settings, flow);
    if (w->arrival.has_report) report_arrival(skb, w, settings, step, false);
    int verdict = apply_app_action(skb, w, settings, step);
    if (w->arrival.head_bytes) { // a response can hold a token too
        wipe(&w->in, w->arrival.head_bytes);
        wipe(&w->out.payload, larger(w->out.payload.length, w->progress.fields_at) + SLACK);
    }
    if (step == STEP_PASS_LAST || is_over(snapshot(w))) delete_flow(w);
    return verdict;
}
