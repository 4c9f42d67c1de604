// Reads and changes balances in the `buckets` map.
#pragma once

#include "bpf/base/globals.h"
#include "bpf/limits/lease.h"

// Each of these sets charge->balance and charge->wait_us, unless it answers that the daemon must be asked.
enum answer { ANSWERED, ASK_DAEMON };

INLINE struct limit_stats *limit_stats_at(__u32 slot) { return bpf_map_lookup_elem(&limit_stats, &slot); }

INLINE void *bucket_map(const struct bucket_key *key) {
    return is_overflow(key) ? (void *)&overflow : (void *)&buckets;
}

STATIC_FUNC struct bucket *find_bucket(const struct bucket_key *key) {
    return WITH_KEY(key, bpf_map_lookup_elem(bucket_map(&key_copy), &key_copy));
}

// The overflow bucket is shared by callers on any plan, so it has the limit's own figures.
INLINE void use_overflow_bucket(struct charge *charge, const struct limit *limit) {
    enum key_kind kind = charge->key.kind | KEY_NAMED_OVERFLOW;
    __builtin_memset(&charge->key, 0, sizeof(charge->key));
    charge->key.limit = limit->id;
    charge->key.kind = kind;
    charge->params = limit->params;
}

GLOBAL_FUNC int insert_bucket(const struct charge *charge) {
    if (!charge) return -EINVAL;
    struct bucket full = {.params = charge->params.id, .tag = key_hash(&charge->key)};
    return WITH_KEY(&charge->key, bpf_map_update_elem(bucket_map(&key_copy), &key_copy, &full, BPF_NOEXIST));
}

STATIC_FUNC void store_long_name(const struct charge *charge) {
    char *name = INSERT_BLANK(long_names, &charge->key);
    if (name) copy_words(name, charge->long_name.text, LONG_NAME_SIZE);
}

// For a key with no bucket: turns it into the overflow key if its limit has no room, and creates the bucket if asked.
GLOBAL_FUNC int find_place_for_bucket(struct charge *charge, const struct limit *limit, bool creates) {
    struct limit_stats *stats = limit ? limit_stats_at(limit->slot) : NULL;
    if (!charge || !stats) return 0;
    if (charge->key.kind <= KEY_ADDRESS) {
        __u64 kind = within(charge->key.kind, 2);
        if (stats->buckets[kind] < limit->bucket_budget[kind]) {
            int error = creates ? insert_bucket(charge) : -EEXIST;
            if (!error) __sync_fetch_and_add(&stats->buckets[kind], 1);
            if (!error && is_shortened(&charge->key)) store_long_name(charge);
            if (!error || error == -EEXIST) return 0;
        }
        use_overflow_bucket(charge, limit);
    }
    if (creates && !find_bucket(&charge->key)) insert_bucket(charge);
    return 0;
}

INLINE const struct params *params_by_id(__u32 id) { return FIND_GROWING(params, &id); }

// The figures differ because the operator has changed them since the bucket's last use, or else because this caller's
// token claims another plan. A quota's balance does not say when it was last used, so there we go by whether any can.
INLINE bool carry_over(struct balance *b, const struct params *from, const struct params *to, const struct limit *limit,
                       __u64 now_us, __u64 window_us) {
    bool is_other_plan = kind_has(to->kind, HAS_WINDOW) ? limit->varies_by_plan : limit->changed_us <= b->time_us;
    if (is_other_plan) return switch_plan(b, from, to, now_us, now_us + window_us);
    convert(b, from, to, smaller(limit->changed_us, now_us));
    return true;
}

INLINE enum answer visit_bucket(struct charge *charge, const struct limit *limit, const struct instant *instant,
                                bool takes) {
    struct bucket *bucket = find_bucket(&charge->key);
    if (!bucket) {
        find_place_for_bucket(charge, limit, takes);
        bucket = find_bucket(&charge->key);
    }
    const struct params *current = &charge->params;
    struct balance *balance = &charge->balance;
    if (!bucket) {
        *balance = (struct balance){};
        charge->wait_us = time_until_affords(balance, current, charge->cost, instant->now_us);
        return takes ? ASK_DAEMON : ANSWERED;
    }

    __u16 tag = key_hash(&charge->key);
    __u64 window_us = kind_has(current->kind, HAS_WINDOW) ? new_window_us(current, instant) : 0;
    // Read once: another CPU may change it, and only the check under the lock says whether it still holds.
    __u16 counted_in = *(volatile __u16 *)&bucket->params;
    const struct params *former = counted_in == current->id ? NULL : params_by_id(counted_in);

    bpf_spin_lock(&bucket->lock);
    bool is_current = bucket->params == current->id;
    // Otherwise it has been evicted, or charged under a third plan, since the lookup. The daemon then tries again.
    bool is_usable = bucket->tag == tag && (is_current || (former && bucket->params == former->id));
    if (is_usable) {
        *balance = bucket->balance;
        bool is_counted_anew =
            is_current || !former || carry_over(balance, former, current, limit, instant->now_us, window_us);
        advance(balance, current, instant->now_us);
        charge->taken = takes && affords(balance, current, charge->cost);
        if (charge->taken) spend(balance, current, charge->cost, instant->now_us, window_us);
        bucket->balance = *balance;
        if (is_counted_anew) bucket->params = current->id;
    }
    bpf_spin_unlock(&bucket->lock);

    if (!is_usable) return ASK_DAEMON;
    charge->wait_us = charge->taken ? 0 : time_until_affords(balance, current, charge->cost, instant->now_us);
    return ANSWERED;
}

// visit_bucket as a call.
GLOBAL_FUNC int visit_any_bucket(struct charge *charge, const struct limit *limit, const struct instant *instant,
                                 bool takes) {
    return charge && limit && instant ? visit_bucket(charge, limit, instant, takes) : ASK_DAEMON;
}

STATIC_FUNC void peek_battery(struct charge *charge, const struct instant *instant) {
    const struct low_battery *low = FIND_GROWING(low_batteries, &charge->key);
    charge->wait_us = low && instant->now_us < low->until_us ? charge->params.period_us : 0;
}

INLINE enum answer peek(struct charge *charge, const struct limit *limit, const struct instant *instant) {
    if (kind_has(charge->params.kind, KEEPS_BALANCE)) return visit_any_bucket(charge, limit, instant, false);
    peek_battery(charge, instant);
    return ANSWERED;
}

INLINE bool spends(const struct charge *charge) { return kind_has(charge->params.kind, KEEPS_BALANCE) && charge->cost; }

// Sets charge->taken if the balance affords the cost and has been charged.
INLINE enum answer take(struct charge *charge, const struct limit *limit, const struct instant *instant) {
    return spends(charge) ? visit_any_bucket(charge, limit, instant, true) : peek(charge, limit, instant);
}

// A quota takes a charge back only in the window that it was made in. Returns whether a lease is owed the cost too.
GLOBAL_FUNC int give_back_to_bucket(const struct bucket_key *key, __u32 cost, __u64 window_ends_us) {
    struct bucket *bucket = key ? find_bucket(key) : NULL;
    const struct settings *settings = the_settings();
    if (!bucket || !settings) return false;
    __u16 tag = key_hash(key);
    // No map can be read under the lock, so another CPU can change the bucket's figures after we have looked them up.
    // Only a bucket counts in fractions. Slots and quotas are whole requests under any figures, and are always
    // returned.
    const struct params *counted_in = params_by_id(bucket->params);
    if (!counted_in) return false;
    bool is_leased = settings->fleet_hosts && is_shared(counted_in);
    __u32 charged = is_leased ? cost_as_estimated(key, counted_in, cost) : cost;

    bpf_spin_lock(&bucket->lock);
    bool same_units = !kind_has(counted_in->kind, REFILLS) || bucket->params == counted_in->id;
    bool same_window = !kind_has(counted_in->kind, HAS_WINDOW) || bucket->balance.time_us == window_ends_us;
    bool is_due = bucket->tag == tag && same_units && same_window;
    if (is_due) unspend(&bucket->balance, counted_in, charged);
    bpf_spin_unlock(&bucket->lock);

    return is_due && is_leased;
}

INLINE void give_back(const struct bucket_key *key, __u32 cost, __u64 window_ends_us) {
    if (give_back_to_bucket(key, cost, window_ends_us)) refund_to_lease(key, cost);
}

GLOBAL_FUNC int evict_bucket(const struct bucket_order *order) {
    struct bucket *bucket = order ? find_bucket(&order->key) : NULL;
    if (!bucket) return false;

    bpf_spin_lock(&bucket->lock);
    bool is_unchanged =
        bucket->balance.spent == order->balance.spent && bucket->balance.time_us == order->balance.time_us;
    if (is_unchanged) bucket->params = 0;
    bpf_spin_unlock(&bucket->lock);

    if (!is_unchanged) return false;
    if (is_shortened(&order->key)) ERASE(long_names, &order->key);
    WITH_KEY(&order->key, bpf_map_delete_elem(bucket_map(&key_copy), &key_copy));
    struct limit_stats *stats = limit_stats_at(order->slot);
    if (stats && order->key.kind <= KEY_ADDRESS) __sync_fetch_and_add(&stats->buckets[within(order->key.kind, 2)], -1);
    return true;
}

GLOBAL_FUNC int refill_bucket(const struct bucket_order *order) {
    struct bucket *bucket = order ? find_bucket(&order->key) : NULL;
    if (!bucket) return false;
    bpf_spin_lock(&bucket->lock);
    bucket->balance = (struct balance){};
    bpf_spin_unlock(&bucket->lock);
    return true;
}
