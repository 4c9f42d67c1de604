// Chooses the action for a client's segment from its flags and sequence numbers, and updates the flow to match.
//
// track_client_segment, at the end, takes the flow's lock. All the functions before it run under that lock, where BPF
// allows no helper call.
#pragma once

#include "bpf/http/head_checksum.h"
#include "bpf/http/reassembly.h"
#include "bpf/tcp/relay.h"

// A client that resends a lost head in segments of other sizes can never match the head's checksums. After this many
// tries it is reset, which is better for it than a stall.
enum { MISMATCHES_MAX = 6, ACK_SLACK = 1 << 16 };

// Records the client's acknowledgement, unless it is of bytes that were never sent. Returns whether it was acceptable.
INLINE bool track_client_ack(struct flow_tracking *s, struct packet *p) {
    __u32 limit = is_split(s) ? s->client.acked + s->client.widest + ACK_SLACK : seq_for_client(s, s->app.next);
    if (!tcp_of(p)->ack || tcp_of(p)->rst || after(p->ack, limit)) return false;
    track_ack(&s->client, p);
    // Once the client has all the bytes that we inserted, they become part of the permanent offset.
    if (s->edit_length && !before(p->ack, s->edit_at + s->app_seq_offset + s->edit_length)) {
        s->app_seq_offset += s->edit_length;
        s->edit_length = s->refused_length = 0;
    }
    return true;
}

// A reset ends the flow only at a sequence number that the client can really be at, so that a forged one cannot. It is
// then renumbered to what the app expects. Any other reset passes, for the app's TCP to ignore.
INLINE enum packet_action classify_client_reset(const struct flow_tracking *s, struct packet *p) {
    __u32 expected = s->app.acked + s->client_seq_offset;
    if (p->seq != s->client.next && p->seq != s->client_sent && p->seq != expected - s->refused_length) return DO_PASS;
    if (p->seq != expected) p->seq = s->client.next;
    return DO_PASS_AND_DELETE;
}

// Counts, once for each flow, a request that arrives after the last response that the connection can carry.
INLINE void reject_after_close(struct flow_tracking *s, struct workspace *w) {
    if (!w->packet.length || s->has_rejected) return;
    s->has_rejected = true;
    w->context.rejection = REJECTED_AFTER_CLOSE;
}

// For a flow on which we have sent the app a FIN in the client's name. The app must not get a second FIN, so the
// client's own is acknowledged here.
INLINE enum packet_action classify_after_close(struct flow_tracking *s, struct workspace *w) {
    struct packet *p = &w->packet;
    if (after(p->seq + p->length, s->client.next)) {
        reject_after_close(s, w);
        return s->app.finished && s->client.acked == seq_for_client(s, s->app.next) ? DO_RESET_BOTH : DO_PASS_ACK_ONLY;
    }
    if (!tcp_of(p)->fin || s->refused_length) return DO_PASS_ACK_ONLY;
    if (!s->client.finished && p->seq + p->length == s->client.next) {
        s->client.finished = true;
        s->client.next++;
        s->client_seq_offset++;
    }
    return DO_ACK_FIN;
}

// For a segment with data or a FIN beyond client.next, which the app has therefore not seen.
INLINE enum packet_action classify_new_bytes(struct flow_tracking *s, struct workspace *w) {
    struct packet *p = &w->packet;
    __u32 end = p->seq + p->length;
    if (s->client.finished || s->state == FLOW_DECIDING) return DO_DROP;
    // Beyond any window that the app has offered.
    if (after(p->seq, s->app.acked + s->client_seq_offset + s->app.widest + ACK_SLACK)) return DO_DROP;
    s->client_sent = later(s->client_sent, end + tcp_of(p)->fin);
    if ((s->queueing && !w->context.is_replayed) || s->state == FLOW_HELD_FOR_RESPONSE) return DO_HOLD;
    if (s->response.phase == PHASE_OPAQUE && !is_held(s)) {
        if (p->length) track_unmetered_bytes(s, w);
        return accept_client_bytes(s, p);
    }

    // The body of a request that was allowed passes by count, unread.
    __u32 fresh = end - s->client.next;
    if (fresh <= s->body_left && (!is_held(s) || !tcp_of(p)->fin)) {
        s->body_left -= fresh;
        return accept_client_bytes(s, p);
    }
    // The app can answer no further request. A real server would reset, but our reset must not overtake the last
    // response, so it waits until the client has acknowledged everything.
    if (s->app.finished || s->response.phase == PHASE_TO_CLOSE || s->response.phase == PHASE_BROKEN) {
        reject_after_close(s, w);
        bool has_everything =
            s->client.acked == seq_for_client(s, s->app.next) && (s->app.finished || s->response.phase == PHASE_BROKEN);
        return has_everything ? DO_RESET_BOTH : DO_PASS_ACK_ONLY;
    }
    // The kernel inspects only a segment that arrives in order on an idle flow, and the daemon gets the rest. If part
    // of the head is buffered, the segment is inspected all the same, since that is what sends the buffer to the
    // daemon.
    if (is_held(s) || (!is_next_head_segment(s, p) && !s->buffered_length)) return hold_request(s);
    return take_transition(&s->state, TRANSITION_CLAIM) ? DO_INSPECT : DO_DROP;
}

// If the segment has matched the checksums of a head that passed earlier, `verified_at` is where that head begins.
INLINE enum packet_action classify_client_segment(struct flow_record *record, struct workspace *w,
                                                  const struct settings *settings, bool is_ack_acceptable,
                                                  __u32 verified_at) {
    struct packet *p = &w->packet;
    struct flow_tracking *s = &record->tracking;
    if (is_split(s)) return track_relayed_segment(s, &s->client, w) ? DO_HOLD : DO_RELAY;
    if (s->state == FLOW_DROPPED) return DO_DROP;
    if (tcp_of(p)->rst) return classify_client_reset(s, p);
    // A bare ACK. An app that has closed its socket would answer a needless one with a reset.
    if (!p->length && !tcp_of(p)->fin) return s->state == FLOW_CLOSING ? DO_PASS_ACK_ONLY : DO_PASS;
    if (!is_ack_acceptable) return DO_DROP;
    // The client resends a refused request only if our reply was lost. Any part of it counts, since the client may have
    // divided it into segments differently.
    if (overlaps(p, s->refused_at, s->refused_length)) return DO_RESEND_REPLY;
    if (s->state == FLOW_CLOSING) return classify_after_close(s, w);
    // Other bytes must not take the place of a head that was inspected. See http/head_checksum.h.
    if (overlaps(p, record->head_checksum.at, record->head_checksum.length) &&
        verified_at != record->head_checksum.at && !settings->observing) {
        if (++s->mismatches < MISMATCHES_MAX) return DO_PASS_ACK_ONLY;
        w->context.rejection = REJECTED_ALTERED_RESEND;
        return DO_RESET_BOTH;
    }
    // A retransmission of bytes that have already passed.
    if (!after(p->seq + p->length + tcp_of(p)->fin, s->client.next)) return DO_PASS;
    return classify_new_bytes(s, w);
}

// Copies the flow, so that the rest of the program can read it without the lock. Whatever the action is, it passes the
// client's acknowledgement on to the app, so that is recorded here in advance.
INLINE void take_snapshot(struct workspace *w, struct flow_tracking *s) {
    if (!is_split(s)) {
        __u32 acked = seq_for_app(s, s->client.acked, false);
        w->context.has_new_ack |= acked != s->ack_passed_to_app;
        s->ack_passed_to_app = acked;
    }
    *snapshot(w) = *s;
}

INLINE enum packet_action track_client_segment(struct __sk_buff *skb, struct workspace *w,
                                               const struct settings *settings, struct flow *flow) {
    struct packet *p = &w->packet;
    struct flow_record *record = &flow->record;
    struct flow_tracking *s = &record->tracking;
    // Checking a resent head needs helper calls, so it is done before the lock is taken.
    __u32 verified_at = record->head_checksum.at - 1;
    if (overlaps(p, record->head_checksum.at, record->head_checksum.length)) {
        w->snapshot.record.head_checksum = record->head_checksum;
        if (matches_head_checksum(skb, w, settings)) verified_at = w->snapshot.record.head_checksum.at;
    }

    enum packet_action action = DO_DROP;
    bool has_rejoined = false;
    bpf_spin_lock(&flow->lock);
    if (is_live(flow, w)) {
        s->client.heard_at = settings->tick;
        if (s->state == FLOW_PREEXISTING) {
            track_preexisting(&s->client, p);
            if (p->length) track_unmetered_bytes(s, w);
            action = DO_PASS_UNCHANGED;
        } else {
            bool was_held = is_held(s), was_waiting = hold_must_wait(s);
            bool is_ack_acceptable = track_client_ack(s, p);
            if (is_ack_acceptable) {
                s->ifindex = skb->ifindex;
                s->ingress_macs = *macs_of(p);
            }
            has_rejoined = try_rejoin(record);
            w->context.expected_daemon = is_held(s) || s->queueing;
            action = classify_client_segment(record, w, settings, is_ack_acceptable, verified_at);
            w->context.wakes_daemon = action == DO_PASS_AND_DELETE ? was_held : was_waiting && !hold_must_wait(s);
        }
    }
    take_snapshot(w, s);
    bpf_spin_unlock(&flow->lock);

    if (has_rejoined) COUNT(rejoins);
    return action;
}
