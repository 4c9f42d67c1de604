// Reads and changes the `leases` map, and sends the daemon lease calls. include/penstock/lease.h says what a lease is.
#pragma once

#include "bpf/base/globals.h"

INLINE __u32 lease_tag(const struct bucket_key *key) { return key_hash(key) | 1; }

// Finds or creates the key's entry. Returns null only if the table is full.
STATIC_FUNC struct lease_entry *open_lease(const struct bucket_key *key) {
    const struct bucket_key copy = *key;
    struct lease_entry *entry = bpf_map_lookup_elem(&leases, &copy);
    if (entry) return entry;
    struct lease_entry empty = {.tag = lease_tag(key)};
    bpf_map_update_elem(&leases, &copy, &empty, BPF_NOEXIST);
    return bpf_map_lookup_elem(&leases, &copy);
}

INLINE void send_lease_call(const struct charge *charge, const struct limit *limit, __u64 now_us,
                            enum call_reason reason) {
    struct lease_call *call = reason == CALL_NONE ? NULL : bpf_ringbuf_reserve(&lease_calls, sizeof(*call), 0);
    if (!call) return;
    call->key = charge->key;
    call->params = charge->params;
    call->params_age_us = now_us - smaller(now_us, limit->changed_us);
    call->cost = charge->cost;
    call->reason = reason;
    bpf_ringbuf_submit(call, 0);
}

// What the estimate was charged for `cost`, which is more than the cost if that was spent on credit.
GLOBAL_FUNC __u64 cost_as_estimated(const struct bucket_key *key, const struct params *params, __u32 cost) {
    const struct lease_entry *entry = key ? FIND(leases, key) : NULL;
    return entry && params && entry->lease.owed > 0 ? weighted(params, cost, entry->lease.weight) : cost;
}

GLOBAL_FUNC int refund_to_lease(const struct bucket_key *key, __u32 cost) {
    const struct settings *settings = get_settings();
    struct lease_entry *entry = key ? open_lease(key) : NULL;
    if (!settings || !entry) return 0;
    __u64 now_us = limit_time_us(settings);
    __u32 tag = lease_tag(key);

    bpf_spin_lock(&entry->lock);
    enum call_reason reason = entry->tag == tag ? lease_refund(&entry->lease, cost, now_us) : CALL_NONE;
    bpf_spin_unlock(&entry->lock);

    struct lease_call *call = reason == CALL_NONE ? NULL : bpf_ringbuf_reserve(&lease_calls, sizeof(*call), 0);
    if (!call) return 0;
    call->key = *key;
    call->reason = reason;
    bpf_ringbuf_submit(call, 0);
    return 0;
}
