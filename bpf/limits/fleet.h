// Charges a bucket or quota that a fleet shares, and applies the daemon's changes to it. include/penstock/lease.h
// explains leases and the estimate.
#pragma once

#include "bpf/limits/buckets.h"
#include "bpf/limits/charges.h"

INLINE void read_fleet_state(struct decision *d) {
    const struct settings *settings = get_settings();
    d->fleet_hosts = settings ? settings->fleet_hosts : 0;
    if (settings && d->fleet_hosts) d->is_alone = !settings->fleet_is_up || !daemon_is_alive(settings);
}

INLINE bool is_leased(const struct decision *d, const struct charge *charge) {
    return d->fleet_hosts && charge->cost && is_shared(&charge->params);
}

// Returns 0 if the request may wait for a lease. Otherwise it spends on credit, and the estimate is charged this many
// times its cost: once for each host if Redis is out of reach, and once if the request is only observed or flagged.
INLINE __u32 credit_weight(const struct decision *d, const struct limit *limit) {
    return d->is_alone ? d->fleet_hosts : d->observed || limit->action == ACTION_FLAG;
}

// After peek_charge: sets charge->is_covered, and recomputes the wait from lease_threshold.
GLOBAL_FUNC int peek_lease(const struct decision *d, struct charge *charge, const struct limit *limit) {
    if (!d || !charge || !limit) return 0;
    const struct lease_entry *entry = FIND(leases, &charge->key);
    struct lease lease = {};
    if (entry) lease = entry->lease;
    __u64 now_us = d->instant.now_us;
    bool has_waited = d->request.has_waited;
    charge->is_covered = lease_covers(&lease, charge->cost, has_waited, now_us);
    __u32 threshold =
        lease_threshold(&lease, &charge->params, charge->cost, has_waited, credit_weight(d, limit), now_us);
    charge->wait_us = time_until_affords(&charge->balance, &charge->params, threshold, now_us);
    return 0;
}

// Asks the daemon for a lease if the request needs one, and returns whether it must wait. The bucket and the lease's
// entry are created here, for the daemon to put its answer in.
GLOBAL_FUNC int call_for_lease(const struct decision *d, struct charge *charge, const struct limit *limit) {
    if (!d || !charge || !limit || charge->is_covered || credit_weight(d, limit)) return false;
    if (!find_bucket(&charge->key)) find_place_for_bucket(charge, limit, true);
    if (!open_lease(&charge->key)) return false;
    send_lease_call(charge, limit, d->instant.now_us, CALL_NEED);
    return true;
}

// Spends the cost from the lease or on credit. Returns what to charge the estimate, or 0 if the request must wait after
// all.
GLOBAL_FUNC __u64 draw_on_lease(const struct decision *d, const struct charge *charge, const struct limit *limit) {
    if (!d || !charge || !limit) return 0;
    struct lease_entry *entry = open_lease(&charge->key);
    if (!entry) return weighted(&charge->params, charge->cost, d->fleet_hosts);
    __u32 tag = lease_tag(&charge->key), weight = credit_weight(d, limit);
    enum call_reason reason = weight ? CALL_NONE : CALL_NEED;

    bpf_spin_lock(&entry->lock);
    if (entry->tag == tag && lease_covers(&entry->lease, charge->cost, d->request.has_waited, d->instant.now_us)) {
        reason = lease_spend(&entry->lease, charge->cost, d->request.has_waited);
        weight = 1;
    } else if (entry->tag == tag && weight) {
        reason = lease_borrow(&entry->lease, charge->cost, weight);
    }
    bpf_spin_unlock(&entry->lock);

    send_lease_call(charge, limit, d->instant.now_us, reason);
    return weight ? weighted(&charge->params, charge->cost, weight) : 0;
}

INLINE enum lookup peek_leased(const struct decision *d, struct charge *charge, const struct limit *limit) {
    if (peek_charge(charge, limit, &d->instant) == BALANCE_UNKNOWN) return BALANCE_UNKNOWN;
    peek_lease(d, charge, limit);
    return BALANCE_KNOWN;
}

// For a charge in which peek_leased() has found no wait.
INLINE enum lookup take_leased(const struct decision *d, struct charge *charge, const struct limit *limit) {
    __u32 cost = charge->cost, estimated = draw_on_lease(d, charge, limit);
    if (!estimated) return BALANCE_UNKNOWN;
    charge->cost = estimated;
    enum lookup lookup = take_charge(charge, limit, &d->instant);
    charge->cost = cost;
    if (!charge->taken) refund_to_lease(&charge->key, cost);
    return lookup;
}

GLOBAL_FUNC int apply_order_to_lease(struct lease_order *order, __u64 now_us) {
    if (!order || order->step == LEASE_FREE) return 0;
    struct lease_entry *entry = open_lease(&order->key);
    if (!entry) return 0;

    bpf_spin_lock(&entry->lock);
    order_lease(&entry->lease, order, now_us);
    bool has_ended = order_ends_lease(order);
    if (has_ended) entry->tag = 0;
    bpf_spin_unlock(&entry->lock);

    if (has_ended) ERASE(leases, &order->key);
    return 0;
}

// Only the daemon evicts buckets, and it runs one command at a time, so the bucket cannot vanish here.
GLOBAL_FUNC int apply_order_to_estimate(struct lease_order *order, __u64 now_us) {
    struct bucket *bucket = order ? find_bucket(&order->key) : NULL;
    if (!bucket) return 0;
    bool is_grant = order->step == LEASE_GRANT;
    if (!is_grant) {
        const struct params *counted_in = params_by_id(bucket->params);
        if (!counted_in) return 0;
        order->params = *counted_in;
    }

    bpf_spin_lock(&bucket->lock);
    if (is_grant) bucket->params = order->params.id;
    if (bucket->params == order->params.id) order_estimate(&bucket->balance, order, now_us);
    bpf_spin_unlock(&bucket->lock);
    return 0;
}

INLINE bool run_lease_order(struct lease_order *order, const struct settings *settings) {
    __u64 now_us = limit_time_us(settings);
    apply_order_to_lease(order, now_us);
    apply_order_to_estimate(order, now_us);
    return true;
}
