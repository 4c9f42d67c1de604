// The daemon's operations. include/penstock/command.h says what each one does.
#pragma once

#include "admit.h"
#include "decide.h"

MAP(local_mailbox, ARRAY, BPF_F_MMAPABLE, 1, __u32, struct command);

// Changes the flow as the operation asks, and returns whether it may go ahead. Call under the flow's lock.
INLINE bool change_flow(struct flow_record *record, struct command *c, const struct settings *settings) {
    struct flow_state *s = &record->state;
    bool was_due = false;
    switch (c->operation) {
    case OPERATION_DECIDE:
        take_on_verdict(s, &c->verdict);
        return true;
    case OPERATION_SETTLE:
        was_due = s->may_refund;
        s->may_refund = false;
        return was_due;
    case OPERATION_FINISH:
        was_due = s->holds_slots;
        s->holds_slots = false;
        return was_due;
    case OPERATION_SPLIT:
        if (!can_split(s) || !same_positions(s, &c->positions)) return false;
        s->owner = OWNER_SPLIT;
        s->epoch = settings->epoch;
        s->relay_acked = s->client.next;
        s->queueing = true;
        s->app_held = s->offered = false;
        record->seal.length = 0;
        return true;
    case OPERATION_RESUME:
        if (s->owner != OWNER_HELD) return false;
        s->owner = OWNER_KERNEL;
        s->queueing = true;
        s->app_held = false;
        return true;
    case OPERATION_STOP_QUEUEING:
        s->queueing = false;
        return true;
    case OPERATION_OFFER:
        if (s->owner != OWNER_SPLIT) return false;
        record->offer = c->positions;
        record->proxy_source = c->record.proxy_source;
        s->has_proxy_source = c->record.state.has_proxy_source;
        s->offers_opaque = c->record.state.offers_opaque;
        s->unmetered = c->record.state.unmetered;
        s->patience = c->record.state.patience;
        s->offered = true;
        return true;
    case OPERATION_CLOSE_IF_IDLE:
        if (s->owner == OWNER_KERNEL && is_at_rest(s) && !s->gathered) close_in_clients_name(s);
        return s->closed_by_us || s->app.finished;
    case OPERATION_DROP:
        s->owner = OWNER_DROPPED;
        return true;
    default:
        return true;
    }
}

// Returns whether the flow is the command's and the operation may go ahead. Leaves the flow in the snapshot.
STAGE int visit_flow(struct workspace *w, struct command *c, const struct settings *settings) {
    struct flow *flow = w && c && settings ? FIND(flows, &w->packet.key) : NULL;
    if (!flow) return false;
    struct flow_record *record = &flow->record;
    bool may_go_ahead = false, has_rejoined = false;

    bpf_spin_lock(&flow->lock);
    if (is_live(flow, w) && (record->state.id == c->flow_id || c->operation == OPERATION_PEEK)) {
        may_go_ahead = change_flow(record, c, settings);
        has_rejoined = try_rejoin(record);
    }
    w->entry.record = *record;
    bpf_spin_unlock(&flow->lock);

    c->record = w->entry.record;
    if (has_rejoined) COUNT_AS(DECIDER_DAEMON, rejoins);
    return may_go_ahead;
}

STAGE int find_route(const struct policy *policy, struct reading *reading) {
    return policy && reading ? match_route(policy, reading) : NO_ROUTE;
}

INLINE bool decide_command(struct workspace *w, struct command *c, const struct settings *settings) {
    const struct policy *policy = the_policy(settings);
    if (!policy) return false;
    struct decision *d = &w->decision;
    d->request = c->request;
    d->instant = (struct instant){limit_time_us(settings), settings->wall_offset_us};
    d->observed = settings->observing;
    begin_charges(d, policy, roles_of(policy, &d->request.client) & ROLE_EXEMPT);
    for (__u32 i = 0; i < READINGS_MAX && i < unlinked(c->count); i++)
        add_route(d, policy, &c->readings[i], find_route(policy, &c->readings[i]));
    decide(d, policy, &c->readings[0], c->has_flow ? &c->flow : NULL);
    c->verdict = d->verdict;
    c->generation = policy->generation;
    if (c->verdict.outcome == OUTCOME_NEEDS_DAEMON) return true;

    bool has_receipt = c->verdict.may_refund || c->verdict.holds_slots;
    if (c->has_flow && !visit_flow(w, c, settings) && has_receipt) { // the flow has ended meanwhile
        release_slots(&d->receipt);
        bpf_map_delete_elem(&receipts, &c->flow);
    }
    const struct flow *flow = bpf_map_lookup_elem(&flows, &c->flow);
    if (flow) count_at_listener(DECIDER_DAEMON, flow->record.state.ifindex, c->flow.server_port, false);
    return true;
}

STAGE int run_on_buckets(struct command *c) {
    if (!c) return false;
    __u32 done = 0;
    for (__u32 i = 0; i < BUCKET_BATCH_MAX && i < unlinked(c->count); i++) {
        done += c->operation == OPERATION_EVICT ? evict_bucket(&c->buckets[i]) : refill_bucket(&c->buckets[i]);
    }
    c->count = done;
    return true;
}

INLINE bool finish_closing(struct __sk_buff *skb, struct workspace *w) {
    const struct flow_state *s = snapshot(w);
    if (!s->app.finished) send_signal(skb, w, TO_APP, SIGNAL_FIN);
    return s->app.finished && s->owner != OWNER_SPLIT && s->client.acked == to_wire(s, s->app.next);
}

STAGE int run_on_flow(struct __sk_buff *skb, struct workspace *w, struct command *c, const struct settings *settings) {
    if (!w || !c) return false;
    enum operation operation = c->operation;
    if (operation == OPERATION_SETTLE || operation == OPERATION_FINISH) load_receipt(&w->decision.receipt, &c->flow);
    if (!visit_flow(w, c, settings)) return false;

    switch (operation) {
    case OPERATION_FINISH:
        w->owes_slots = true;
        break;
    case OPERATION_SPLIT:
        COUNT_AS(DECIDER_DAEMON, splits);
        break;
    case OPERATION_FORGET:
        return retire(w);
    case OPERATION_RESET:
        reset_both_ends(skb, w, c->status);
        break;
    case OPERATION_CLOSE_IF_IDLE:
        return finish_closing(skb, w);
    case OPERATION_PROBE_APP:
    case OPERATION_PROBE_CLIENT:
        if (is_adopted(snapshot(w))) return false;
        send_signal(skb, w, operation == OPERATION_PROBE_APP ? TO_APP : TO_CLIENT, SIGNAL_PROBE);
        break;
    case OPERATION_DROP:
        send_signal(skb, w, TO_APP, SIGNAL_RESET);
        break;
    case OPERATION_COUNT_LOST:
        COUNT_AS(DECIDER_DAEMON, framing_lost);
        break;
    default:
        break;
    }
    return true;
}

STAGE int count_command(struct decision *d, const struct command *c) {
    if (!c) return false;
    if (c->operation != OPERATION_COUNT_UNMETERED) {
        report_rejection(d, &c->flow.client, c->status, c->operation == OPERATION_COUNT_WOULD_REJECT);
        return true;
    }
    count_unmetered(DECIDER_DAEMON, c->status);
    const struct flow *flow = c->status == UNMETERED_TLS ? FIND(flows, &c->flow) : NULL;
    if (flow) count_at_listener(DECIDER_DAEMON, flow->record.state.ifindex, c->flow.server_port, true);
    return true;
}

INLINE bool run_command(struct __sk_buff *skb, struct workspace *w, const struct settings *settings) {
    __u32 zero = 0;
    struct command *c = bpf_map_lookup_elem(&local_mailbox, &zero);
    if (!c) return false;
    w->decision.decider = DECIDER_DAEMON;
    w->packet.key = c->flow;
    if (c->operation == OPERATION_DECIDE) return decide_command(w, c, settings);
    if (c->operation == OPERATION_LEASE) return run_lease_order(&c->lease, settings);
    if (c->operation == OPERATION_EVICT || c->operation == OPERATION_REFILL) return run_on_buckets(c);
    if (c->operation <= OPERATION_COUNT_WOULD_REJECT) return count_command(&w->decision, c);
    bool is_done = run_on_flow(skb, w, c, settings);
    if (is_done && c->operation == OPERATION_SETTLE) refund(&w->decision.receipt, c->status);
    release_owed_slots(w);
    return is_done;
}
