// Small updates of a flow that both directions and the daemon's commands share. Call them under the flow's lock.
#pragma once

#include "bpf/tcp/action.h"
#include "bpf/tcp/sequence.h"
#include "bpf/tcp/workspace.h"

// Records the acknowledgement, window and timestamp that `end` has sent. The acknowledgement must be acceptable.
INLINE void track_ack(struct end *end, struct packet *p) {
    if (p->found.timestamp_at) end->timestamp = later(end->timestamp, timestamp_of(p));
    if (before(p->ack, end->acked)) return;
    end->acked = p->ack;
    end->window = (__u32)bpf_ntohs(tcp_of(p)->window) << end->scale;
    end->widest = larger(end->widest, end->window);
}

// Of a flow that is older than the programs, we track only enough to see when it has closed.
INLINE void track_preexisting(struct end *end, struct packet *p) {
    if (tcp_of(p)->ack) end->acked = p->ack;
    if (tcp_of(p)->fin) end->next = p->seq + p->length + 1;
    end->finished |= tcp_of(p)->fin || tcp_of(p)->rst;
}

INLINE enum packet_action accept_client_bytes(struct flow_tracking *s, struct packet *p) {
    s->client.next = later(s->client.next, p->seq + p->length + tcp_of(p)->fin);
    s->client.finished |= tcp_of(p)->fin;
    return DO_PASS;
}

INLINE enum packet_action hold_request(struct flow_tracking *s) {
    take_transition(&s->state, TRANSITION_HOLD_REQUEST);
    return DO_HOLD;
}

// Begins to close the connection toward the app. Our FIN takes a sequence number that the client never used, which
// changes the offset.
INLINE void reserve_fin_for_client(struct flow_tracking *s) {
    if (take_transition(&s->state, TRANSITION_CLOSE)) s->client_seq_offset--;
}

INLINE void store_verdict(struct flow_tracking *s, const struct verdict *verdict) {
    s->mark = verdict->mark;
    s->receipt = verdict->receipt;
    s->holds_slots = verdict->holds_slots;
}

INLINE void stop_reading(struct flow_tracking *s, enum unmetered reason, enum unmetered_count when) {
    s->response.phase = PHASE_OPAQUE;
    s->unmetered = reason;
    s->unmetered_count = when;
    s->body_left = 0;
    s->queueing = false;
}

// From here on the flow's bytes pass unread, but its sequence numbers are still translated.
INLINE void stop_metering(struct flow_tracking *s, enum unmetered reason, enum unmetered_count when) {
    if (take_transition(&s->state, TRANSITION_GIVE_UP)) stop_reading(s, reason, when);
}

// For new bytes from the client that pass unread: has them copied to the daemon or counted, if either is due.
INLINE void track_unmetered_bytes(struct flow_tracking *s, struct workspace *w) {
    w->context.is_copied = s->copy_left;
    s->copy_left -= smaller(s->copy_left, w->packet.length);
    if (s->unmetered_count != COUNT_AT_NEXT_REQUEST) return;
    s->unmetered_count = COUNTED;
    w->context.unmetered = s->unmetered;
}

// Observe mode promises to change no packet. The exception is a flow that was edited while we were enforcing, which
// would break without translation.
INLINE bool must_pass_unchanged(const struct flow_tracking *s, const struct settings *settings) {
    return settings->observing && !(s->client_seq_offset | s->app_seq_offset | s->edit_length) && !is_split(s);
}
