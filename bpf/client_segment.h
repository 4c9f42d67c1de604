// What a client's packet means for its flow. Everything here runs under the flow's lock, so it calls nothing.
#pragma once

#include "bpf/http/request.h"
#include "bpf/tcp/flows.h"
#include "bpf/tcp/relay.h"

enum step {
    STEP_DROP,
    STEP_PASS,
    STEP_PASS_UNCHANGED,
    STEP_PASS_LAST, // a reset that ends the flow
    STEP_INSPECT,
    STEP_REPLY,
    STEP_REPEAT_REPLY,
    STEP_ACK_ONLY, // its acknowledgement passes, and its data does not
    STEP_ANSWER_FIN,
    STEP_HOLD,
    STEP_PARK,
    STEP_AGAIN, // through the hook, now that the daemon is known to be gone

    STEP_RELAY,
    STEP_RESET,
    STEP_CUT_OFF,
};

// A client that has had to cut a lost head anew cannot match the seal. A reset is better for it than a stall.
enum { MISMATCHES_MAX = 6, ACK_SLACK = 1 << 16 };

// Returns whether the acknowledgement is one that the client could have sent.
INLINE bool note_client(struct flow_tracking *s, struct packet *p) {
    __u32 limit = is_split(s) ? s->client.acked + s->client.widest + ACK_SLACK : to_wire(s, s->app.next);
    if (!tcp_of(p)->ack || tcp_of(p)->rst || after(p->ack, limit)) return false;
    note_acknowledgement(&s->client, p);
    if (s->edit_length && !before(p->ack, s->edit_at + s->app_seq_offset + s->edit_length)) {
        s->app_seq_offset += s->edit_length;
        s->edit_length = s->refused_length = 0;
    }
    return true;
}

// Only a reset at a number that the client could be at ends the flow. It is renumbered as the app expects it.
INLINE enum step classify_client_reset(const struct flow_tracking *s, struct packet *p) {
    __u32 expected = s->app.acked + s->client_seq_offset;
    if (p->seq != s->client.next && p->seq != s->client_sent && p->seq != expected - s->refused_length)
        return STEP_PASS;
    if (p->seq != expected) p->seq = s->client.next;
    return STEP_PASS_LAST;
}

INLINE void reject_after_close(struct flow_tracking *s, struct workspace *w) {
    if (!w->packet.length || s->has_rejected) return;
    s->has_rejected = true;
    w->arrival.rejection = REJECTED_AFTER_CLOSE;
}

// The app has had our FIN, so the client's own is answered here.
INLINE enum step classify_after_close(struct flow_tracking *s, struct workspace *w) {
    struct packet *p = &w->packet;
    if (after(p->seq + p->length, s->client.next)) {
        reject_after_close(s, w);
        return s->app.finished && s->client.acked == to_wire(s, s->app.next) ? STEP_RESET : STEP_ACK_ONLY;
    }
    if (!tcp_of(p)->fin || s->refused_length) return STEP_ACK_ONLY;
    if (!s->client.finished && p->seq + p->length == s->client.next) {
        s->client.finished = true;
        s->client.next++;
        s->client_seq_offset++;
    }
    return STEP_ANSWER_FIN;
}

INLINE enum step accept_bytes(struct flow_tracking *s, struct packet *p) {
    s->client.next = later(s->client.next, p->seq + p->length + tcp_of(p)->fin);
    s->client.finished |= tcp_of(p)->fin;
    return STEP_PASS;
}

INLINE enum step hold(struct flow_tracking *s) {
    take_transition(&s->state, TRANSITION_HOLD_REQUEST);
    return STEP_HOLD;
}

// For a packet that goes beyond client.next.
INLINE enum step classify_new_bytes(struct flow_tracking *s, struct workspace *w) {
    struct packet *p = &w->packet;
    __u32 end = p->seq + p->length;
    if (s->client.finished || s->state == FLOW_DECIDING) return STEP_DROP;
    if (after(p->seq, s->app.acked + s->client_seq_offset + s->app.widest + ACK_SLACK)) return STEP_DROP;
    s->client_sent = later(s->client_sent, end + tcp_of(p)->fin);
    if ((s->queueing && !w->arrival.is_replayed) || s->state == FLOW_HELD_FOR_RESPONSE) return STEP_HOLD;
    if (s->response.phase == PHASE_OPAQUE && !is_held(s)) {
        if (p->length) note_unfollowed_bytes(s, w);
        return accept_bytes(s, p);
    }

    __u32 fresh = end - s->client.next;
    if (fresh <= s->body_left && (!is_held(s) || !tcp_of(p)->fin)) {
        s->body_left -= fresh;
        return accept_bytes(s, p);
    }
    // No further request can be answered. A real server would reset, which must not overtake its last response.
    if (s->app.finished || s->response.phase == PHASE_TO_CLOSE || s->response.phase == PHASE_BROKEN) {
        reject_after_close(s, w);
        bool has_everything =
            s->client.acked == to_wire(s, s->app.next) && (s->app.finished || s->response.phase == PHASE_BROKEN);
        return has_everything ? STEP_RESET : STEP_ACK_ONLY;
    }
    // What has been gathered must go to the daemon too, which takes a claim.
    if (is_held(s) || (!is_next_piece(s, p) && !s->gathered)) return hold(s);
    return take_transition(&s->state, TRANSITION_CLAIM) ? STEP_INSPECT : STEP_DROP;
}

// `verified_at` is where the head begins that the packet has been found to match, if it has.
INLINE enum step classify_client_segment(struct flow_record *record, struct workspace *w,
                                         const struct settings *settings, bool is_believed, __u32 verified_at) {
    struct packet *p = &w->packet;
    struct flow_tracking *s = &record->tracking;
    if (is_split(s)) return note_relayed(s, &s->client, w) ? STEP_HOLD : STEP_RELAY;
    if (s->state == FLOW_DROPPED) return STEP_DROP;
    if (tcp_of(p)->rst) return classify_client_reset(s, p);
    // An app that has closed for good would answer a needless ACK with a reset.
    if (!p->length && !tcp_of(p)->fin) return s->state == FLOW_CLOSING ? STEP_ACK_ONLY : STEP_PASS;
    if (!is_believed) return STEP_DROP;
    // Any part of the refused request asks for the reply again: the client may have cut it anew.
    if (overlaps(p, s->refused_at, s->refused_length)) return STEP_REPEAT_REPLY;
    if (s->state == FLOW_CLOSING) return classify_after_close(s, w);
    if (overlaps(p, record->head_checksum.at, record->head_checksum.length) &&
        verified_at != record->head_checksum.at && !settings->observing) {
        if (++s->mismatches < MISMATCHES_MAX) return STEP_ACK_ONLY;
        w->arrival.rejection = REJECTED_ALTERED_RESEND;
        return STEP_RESET;
    }
    if (!after(p->seq + p->length + tcp_of(p)->fin, s->client.next)) return STEP_PASS;
    return classify_new_bytes(s, w);
}

// Makes room in the app's numbering for a FIN that the client has not sent.
INLINE void close_in_clients_name(struct flow_tracking *s) {
    if (take_transition(&s->state, TRANSITION_CLOSE)) s->client_seq_offset--;
}

INLINE void take_on_verdict(struct flow_tracking *s, const struct verdict *verdict) {
    s->mark = verdict->mark;
    s->receipt = verdict->receipt;
    s->holds_slots = verdict->holds_slots;
}

INLINE enum step commit_allowed(struct flow_record *record, struct workspace *w, __u32 length) {
    struct flow_tracking *s = &record->tracking;
    const struct request_head *head = &w->request_head;
    s->response = (struct framing){
        .phase = PHASE_HEAD, .head_only = w->form.method == METHOD_HEAD, .wants_upgrade = head->has_upgrade};
    s->body_left = head->length + head->body_length - length;
    s->mismatches = 0;
    record->rate_headers = w->decision.verdict.rate_headers;
    record->head_checksum = w->entry.record.head_checksum;
    take_on_verdict(s, &w->decision.verdict);
    return accept_bytes(s, &w->packet);
}

INLINE enum step commit_reply(struct flow_tracking *s, const struct workspace *w, __u32 length) {
    s->has_reply = true;
    if (!is_quiet(s)) return STEP_ACK_ONLY; // the app has just spoken or closed, on another CPU
    s->refused_at = s->client.next;
    s->refused_length = length;
    s->edit_at = s->app.next;
    s->edit_length = w->out.payload.length;
    s->client_seq_offset += length;
    s->client.next += length;
    s->mark = w->decision.verdict.mark;
    if (w->request_head.persistence == PERSISTENCE_CLOSE) close_in_clients_name(s);
    return STEP_REPLY;
}

// Ends the claim that STEP_INSPECT made.
INLINE enum step commit(struct flow_record *record, struct workspace *w, enum judgement judgement) {
    struct flow_tracking *s = &record->tracking;
    __u32 length = s->gathered + w->packet.length;
    s->gathered = 0;
    if (judgement <= JUDGED_REPLY) {
        s->started = true;
        s->parks = 0;
        s->streak += s->streak < 255;
    }
    switch (judgement) {
    case JUDGED_ALLOWED:
        take_transition(&s->state, TRANSITION_RELEASE);
        return commit_allowed(record, w, length);
    case JUDGED_REPLY:
        take_transition(&s->state, TRANSITION_RELEASE);
        return commit_reply(s, w, length);
    case JUDGED_DROP:
        take_transition(&s->state, TRANSITION_DROP);
        return STEP_CUT_OFF;
    case JUDGED_UNFINISHED:
        take_transition(&s->state, TRANSITION_RELEASE);
        s->gathered = length;
        record->head_checksum.piece_length = w->entry.record.head_checksum.piece_length;
        return STEP_ACK_ONLY;
    case JUDGED_TLS:
        take_transition(&s->state, TRANSITION_PASS_HELLO);
        stop_reading(s, w->decision.no_daemon, COUNTED);
        return accept_bytes(s, &w->packet);
    case JUDGED_PARK:
        s->parks++;
        hold(s);
        return STEP_PARK;
    case JUDGED_HOLD:
        return hold(s);
    case JUDGED_SPOILT:
    case JUDGED_NOT_YET:
        break;
    }
    take_transition(&s->state, TRANSITION_RELEASE);
    return STEP_DROP;
}
