// One host's side of a bucket or quota that a fleet shares.
//
// The true balance is in Redis. The host's own bucket is an estimate of it, which supplies the rate headers and is
// enough to refuse a request. To be allowed, a request must also be covered by a lease: tokens that Redis has already
// taken from the true balance for this host.
#pragma once

#include "penstock/bucket.h"
#include "penstock/key.h"

SHARED_BEGIN

// All zeros is no lease.
struct lease {
    __u64 expires_us;
    __s64 owed;      // tokens spent on credit, less those refunded, that the daemon has not collected
    __u32 spare;     // leased ahead of need
    __u32 reserved;  // leased for requests that have waited, so that newcomers cannot starve them
    __u32 low_water; // more is asked for once `spare` is below this
    __u32 used;      // since the daemon last collected
    __u32 weight;    // the estimate was charged this many times `owed`; see weighted()
    bool has_called; // the daemon has been told of `owed` since it last collected
};

// What the kernel tells the daemon.
enum call_reason : __u8 {
    CALL_NONE,
    CALL_NEED,   // a request is waiting for `cost` tokens
    CALL_LOW,    // the lease has fallen below low_water
    CALL_DEBT,   // tokens have been spent on credit
    CALL_REFUND, // tokens are to be returned to the fleet
};

struct lease_call {
    struct bucket_key key;
    struct params params; // like the next two, not given with CALL_REFUND
    __u64 params_age_us;
    __u32 cost;
    enum call_reason reason;
};

INLINE bool is_shared(const struct params *params) { return kind_has(params->kind, LIMITS_RATE); }

INLINE bool lease_covers(const struct lease *l, __u32 cost, bool has_waited, __u64 now_us) {
    return now_us < l->expires_us && (__u64)l->spare + (has_waited ? l->reserved : 0) >= cost;
}

// A host that cannot reach Redis spends on credit, and charges its estimate as if each of `weight` hosts did the same.
// It thus gets only its share of the remaining tokens and of the refill.
INLINE __u32 weighted(const struct params *params, __u32 cost, __u32 weight) {
    return larger(cost, smaller((__u64)cost * weight, params->capacity));
}

// How many tokens the estimate must hold for a request not to be refused. `weight` is 0 if the request can wait for a
// lease.
INLINE __u32 lease_threshold(const struct lease *l, const struct params *params, __u32 cost, bool has_waited,
                             __u32 weight, __u64 now_us) {
    if (lease_covers(l, cost, has_waited, now_us)) return cost;
    if (weight) return weighted(params, cost, weight);
    bool others_come_first = !has_waited && now_us < l->expires_us;
    return larger(cost, smaller((__u64)cost + (others_come_first ? l->reserved : 0), params->capacity));
}

// For a lease that covers the cost.
INLINE enum call_reason lease_spend(struct lease *l, __u32 cost, bool has_waited) {
    __u32 from_reserved = has_waited ? smaller(cost, l->reserved) : 0;
    l->reserved -= from_reserved;
    l->spare -= cost - from_reserved;
    l->used += cost;
    if (l->spare >= l->low_water) return CALL_NONE;
    l->low_water = 0;
    return CALL_LOW;
}

INLINE enum call_reason lease_owe(struct lease *l, __s64 tokens) {
    bool had_called = l->has_called;
    l->owed += tokens;
    l->has_called = true;
    if (had_called) return CALL_NONE;
    return tokens < 0 ? CALL_REFUND : CALL_DEBT;
}

INLINE enum call_reason lease_borrow(struct lease *l, __u32 cost, __u32 weight) {
    l->weight = weight;
    return lease_owe(l, cost);
}

// A busy key keeps a refund for its next request. Any other hands it to the fleet at once.
INLINE enum call_reason lease_refund(struct lease *l, __u32 cost, __u64 now_us) {
    if (l->owed > 0 || !l->low_water || now_us >= l->expires_us) return lease_owe(l, -(__s64)cost);
    l->spare += cost;
    return CALL_NONE;
}

enum lease_step : __u8 {
    LEASE_COLLECT, // takes out what is owed or has expired
    LEASE_TIDY,    // also reserved tokens beyond `reserved`, and spare ones if none has been used
    LEASE_RECALL,  // likewise, but spare ones in any case
    LEASE_GRANT,   // adds to the lease and corrects the estimate
    LEASE_FREE,    // tokens have come back to the fleet: takes `balance.spent` whole tokens off the estimate
    LEASE_OWE,     // puts back a debt that could not be paid
};

// A change that the daemon has the kernel make to one key's lease and estimate. LEASE_COLLECT, LEASE_TIDY and
// LEASE_RECALL return their results in the fields after `step`.
struct lease_order {
    struct bucket_key key;
    enum lease_step step;
    struct params params; // of the estimate; all zeros if there is none
    // The estimate, with time_us counted from now. In a grant, the fleet's balance, with this host's lease as spent.
    struct balance balance;
    struct lease lease;    // what was taken out, or is to be added, with expires_us counted from now
    __u32 spare, reserved; // left in the lease
};

// Applies the order to the lease. Call it before order_estimate, and not for LEASE_FREE.
INLINE void order_lease(struct lease *l, struct lease_order *order, __u64 now_us) {
    if (order->step == LEASE_OWE) {
        lease_borrow(l, order->lease.owed, order->lease.weight);
        return;
    }
    bool has_expired = now_us >= l->expires_us;
    if (order->step == LEASE_GRANT) {
        l->reserved = (has_expired ? 0 : l->reserved) + order->lease.reserved;
        l->spare += order->lease.spare;
        l->low_water = order->lease.low_water;
        l->expires_us = now_us + order->lease.expires_us;
        order->lease = *l;
    } else {
        order->lease = *l;
        if (has_expired || order->step == LEASE_RECALL || (order->step == LEASE_TIDY && !l->used)) {
            l->spare = l->low_water = 0;
        }
        if (order->step != LEASE_COLLECT) l->reserved = smaller(l->reserved, order->reserved);
        if (has_expired) l->reserved = 0;
        order->lease.spare -= l->spare;
        order->lease.reserved -= l->reserved;
        l->owed = l->used = l->has_called = 0;
    }
    order->spare = l->spare;
    order->reserved = l->reserved;
}

// Whether the lease's entry can go, after order_lease().
INLINE bool order_ends_lease(const struct lease_order *order) {
    return (order->step == LEASE_TIDY || order->step == LEASE_RECALL) && !order->spare && !order->reserved;
}

INLINE __u64 units_up_to_twice_capacity(const struct params *params, __u64 tokens) {
    return smaller(tokens, 2ULL * params->capacity) * params->token_units;
}

// A receipt identifies a quota's window by its end. So the end must not move with the latency of each answer from
// Redis.
#define WINDOW_JITTER_US 100000ULL

INLINE void correct_estimate(struct balance *b, const struct lease_order *order, __u64 now_us) {
    const struct params *params = &order->params;
    const struct lease *l = &order->lease;
    __u64 borrowed = l->owed > 0 ? l->owed * l->weight : 0;
    __u64 unspent = (__u64)l->spare + l->reserved + (l->owed < 0 ? -l->owed : 0);
    __u64 spent = order->balance.spent - smaller(order->balance.spent, units_up_to_twice_capacity(params, unspent));
    b->spent = spent + smaller(borrowed, params->capacity) * params->token_units;

    __u64 time_us = now_us + order->balance.time_us;
    bool is_same_window = kind_has(params->kind, HAS_WINDOW) && b->time_us > now_us &&
                          larger(time_us, b->time_us) - smaller(time_us, b->time_us) < WINDOW_JITTER_US;
    if (!is_same_window) b->time_us = time_us;
}

// Applies the order to the estimate, which must be counted in order->params.
INLINE void order_estimate(struct balance *b, struct lease_order *order, __u64 now_us) {
    if (order->step == LEASE_GRANT) {
        correct_estimate(b, order, now_us);
        return;
    }
    advance(b, &order->params, now_us);
    if (order->step == LEASE_FREE) {
        b->spent -= smaller(b->spent, units_up_to_twice_capacity(&order->params, order->balance.spent));
    }
    order->balance.spent = b->spent;
    order->balance.time_us = b->time_us - smaller(b->time_us, now_us);
}

SHARED_END
