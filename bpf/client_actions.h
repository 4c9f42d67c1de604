// Carries out the action that was chosen for a client's segment, using the snapshot of its flow.
#pragma once

#include "bpf/http/reassembly.h"
#include "bpf/http/reply.h"
#include "bpf/tcp/reject.h"
#include "bpf/tcp/relay.h"

INLINE int pass_to_app(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    if (must_pass_unchanged(s, settings) && !w->context.buffered_length) return PASS;
    translate_for_app(p, s);
    if (s->mark) skb->mark = s->mark;
    if (w->context.buffered_length) send_buffered(skb, w, settings, TO_APP);
    if (!write_headers(skb, p)) return DROP;
    // The buffered segments have just been queued for the ingress hook. This one joins that queue, so as not to
    // overtake them.
    return w->context.buffered_length ? redirect(skb, settings, skb->ifindex, TAG_FOR_APP, false) : PASS;
}

// For a segment that does not pass: gives the app its acknowledgement in a bare ACK. If we have closed in the client's
// name and the app has yet to acknowledge that FIN, this resends the FIN.
INLINE void send_ack_to_app(struct __sk_buff *skb, struct workspace *w) {
    const struct flow_tracking *s = snapshot(w);
    bool owes_fin = s->state == FLOW_CLOSING && s->app.acked + s->client_seq_offset != s->client.next;
    if (owes_fin || w->context.has_new_ack) send_control_segment(skb, w, TO_APP, owes_fin ? SEGMENT_FIN : SEGMENT_ACK);
}

// Rewrites the client's packet into the reply in w->out, and sends it back.
GLOBAL_FUNC int turn_into_reply(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    if (!w || !settings) return DROP;
    struct packet *p = &w->packet;
    const struct flow_tracking *s = snapshot(w);
    if (s->state != FLOW_CLOSING) send_ack_to_app(skb, w);
    compose_ack(p, s, TO_CLIENT, s->edit_at + s->app_seq_offset, s->refused_at + s->refused_length);
    tcp_of(p)->psh = 1;
    if (!write_whole_packet(skb, p, &w->out, w->out.payload.length)) return DROP;
    __u32 ifindex = s->egress_ifindex;
    if (s->state != FLOW_CLOSING) return redirect(skb, settings, ifindex, TAG_FOR_CLIENT, false);

    // The connection closes after this reply. The reply leaves as a clone, and the packet then becomes the app's FIN.
    bpf_clone_redirect(skb, ifindex, prepare_redirect(skb, settings, ifindex, TAG_FOR_CLIENT, false));
    send_ack_to_app(skb, w);
    return DROP;
}

// The sequence number up to which a held flow's bytes may still pass: the end of the body of the last allowed request.
INLINE __u32 passable_end(const struct flow_tracking *s) {
    return s->client.next + (s->state == FLOW_HELD_FOR_RESPONSE ? 0 : smaller(s->body_left, 1 << 30));
}

// A subprogram of its own, so that the verifier checks these rarer actions only once.
GLOBAL_FUNC int apply_unusual_client_action(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                                            __u32 action) {
    if (!w || !settings) return DROP;
    switch (action) {
    case DO_PASS_UNCHANGED:
        return PASS;
    case DO_RELAY:
        return relay_is_gone(w, settings) ? reset_both_ends(skb, w, REJECTED_RELAY_FAILED)
                                          : to_relay(skb, w, settings, true);
    case DO_REPLAY:
        return redirect(skb, settings, skb->ifindex, TAG_CLIENT_REPLAYED, false);
    case DO_HOLD:
        if (!blocks_split(snapshot(w), &w->packet, passable_end(snapshot(w)))) break;
        return resend_before(skb, w, settings, passable_end(snapshot(w)), TAG_CLIENT_REPLAYED);
    case DO_RESET_APP:
        send_control_segment(skb, w, TO_APP, SEGMENT_RESET);
        return DROP;
    default:
        break;
    }
    if (must_pass_unchanged(snapshot(w), settings)) return PASS;
    if (action == DO_RESET_BOTH) return reset_both_ends(skb, w, REJECTED_NO);
    if (snapshot(w)->state != FLOW_DROPPED) send_ack_to_app(skb, w);
    if (action == DO_ACK_FIN) send_control_segment(skb, w, TO_CLIENT, SEGMENT_ACK);
    return DROP;
}

// Returns the TC verdict.
INLINE int apply_client_action(struct __sk_buff *skb, struct workspace *w, const struct settings *settings,
                               enum packet_action action) {
    if (action == DO_PASS_AND_DELETE) delete_flow(w);
    if (action == DO_PASS || action == DO_PASS_AND_DELETE) return pass_to_app(skb, w, settings);
    if (action == DO_RESEND_REPLY && !load_stored_reply(w)) return DROP;
    if (action == DO_REPLY || action == DO_RESEND_REPLY) return turn_into_reply(skb, w, settings);
    return apply_unusual_client_action(skb, w, settings, action);
}
