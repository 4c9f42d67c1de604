// Decides the request that a client's segment begins, and records the result in the flow.
//
// Parsing and charging need helper calls, which are not allowed under the flow's lock. So the flow waits in
// FLOW_DECIDING, where other CPUs drop the client's new bytes, and the commit_* functions run once the lock is taken
// again.
#pragma once

#include "bpf/http/request.h"
#include "bpf/tcp/flow_table.h"
#include "bpf/tcp/tracking.h"

// `length` is how many bytes of the request have arrived.
INLINE enum packet_action commit_allowed(struct flow_record *record, struct workspace *w, __u32 length) {
    struct flow_tracking *s = &record->tracking;
    const struct request_head *head = &w->request_head;
    s->response = (struct framing){
        .phase = PHASE_HEAD, .head_only = w->form.method == METHOD_HEAD, .wants_upgrade = head->has_upgrade};
    s->body_left = head->length + head->body_length - length;
    s->mismatches = 0;
    record->rate_headers = w->decision.verdict.rate_headers;
    record->head_checksum = w->snapshot.record.head_checksum;
    store_verdict(s, &w->decision.verdict);
    return accept_client_bytes(s, &w->packet);
}

// The app never sees the request, and our reply takes the place of its response. Both change the sequence offsets.
INLINE enum packet_action commit_reply(struct flow_tracking *s, const struct workspace *w, __u32 length) {
    s->has_reply = true;
    if (!has_nothing_in_flight(s)) return DO_PASS_ACK_ONLY; // the app has just sent data or a FIN, on another CPU
    s->refused_at = s->client.next;
    s->refused_length = length;
    s->edit_at = s->app.next;
    s->edit_length = w->out.payload.length;
    s->client_seq_offset += length;
    s->client.next += length;
    s->mark = w->decision.verdict.mark;
    if (w->request_head.persistence == PERSISTENCE_CLOSE) reserve_fin_for_client(s);
    return DO_REPLY;
}

// Takes the flow out of FLOW_DECIDING, and turns the result of the inspection into an action.
INLINE enum packet_action commit_inspection(struct flow_record *record, struct workspace *w,
                                            enum request_inspection inspection) {
    struct flow_tracking *s = &record->tracking;
    __u32 length = s->buffered_length + w->packet.length;
    s->buffered_length = 0;
    if (inspection <= REQUEST_ANSWERED) {
        s->started = true;
        s->parks = 0;
        s->streak += s->streak < 255;
    }
    switch (inspection) {
    case REQUEST_ALLOWED:
        take_transition(&s->state, TRANSITION_RELEASE);
        return commit_allowed(record, w, length);
    case REQUEST_ANSWERED:
        take_transition(&s->state, TRANSITION_RELEASE);
        return commit_reply(s, w, length);
    case REQUEST_DROPPED:
        take_transition(&s->state, TRANSITION_DROP);
        return DO_RESET_APP;
    case REQUEST_INCOMPLETE:
        take_transition(&s->state, TRANSITION_RELEASE);
        s->buffered_length = length;
        record->head_checksum.piece_length = w->snapshot.record.head_checksum.piece_length;
        return DO_PASS_ACK_ONLY;
    case REQUEST_IS_TLS:
        take_transition(&s->state, TRANSITION_PASS_HELLO);
        stop_reading(s, w->decision.no_daemon, COUNTED);
        return accept_client_bytes(s, &w->packet);
    case REQUEST_PARKED:
        s->parks++;
        hold_request(s);
        return DO_PARK;
    case REQUEST_HELD:
        return hold_request(s);
    case REQUEST_CORRUPT:
    case REQUEST_UNDECIDED:
        break;
    }
    take_transition(&s->state, TRANSITION_RELEASE);
    return DO_DROP;
}

INLINE enum packet_action decide_client_request(struct __sk_buff *skb, struct workspace *w, struct settings *settings,
                                                struct flow *flow) {
    struct flow_record *record = &flow->record;
    w->context.buffered_length = snapshot(w)->buffered_length;
    w->context.buffered_at = snapshot(w)->client.next;
    w->snapshot.record.head_checksum.piece_length = record->head_checksum.piece_length;
    w->snapshot.record.proxy_source = record->proxy_source;
    w->in.length = 0;
    enum request_inspection inspection = inspect_request(skb, w, settings);
    w->context.bytes_to_wipe = w->in.length;
    if (inspection == REQUEST_ALLOWED) checksum_head(w, settings, w->request_head.length);

    bpf_spin_lock(&flow->lock);
    bool is_still_deciding = is_live(flow, w) && record->tracking.state == FLOW_DECIDING;
    enum packet_action action = is_still_deciding ? commit_inspection(record, w, inspection) : DO_DROP;
    *snapshot(w) = record->tracking;
    bpf_spin_unlock(&flow->lock);

    if (!is_still_deciding) { // another CPU has ended the flow, or stopped metering it
        if (inspection == REQUEST_ALLOWED) settle_later(w, w->decision.verdict.receipt, 0, true);
        if (inspection == REQUEST_INCOMPLETE) bpf_map_delete_elem(&partial_heads, &w->packet.key);
        bpf_map_delete_elem(&replies, &w->packet.key);
    }
    return action;
}
