// The settings, the active policy, the clock and the counters.
#pragma once

#include "maps.h"

INLINE struct settings *the_settings(void) {
    __u32 zero = 0;
    return bpf_map_lookup_elem(&settings, &zero);
}

INLINE const struct policy *the_policy(const struct settings *settings) {
    __u32 place = settings->active_policy, zero = 0;
    void *generation = bpf_map_lookup_elem(&policies, &place);
    return generation ? bpf_map_lookup_elem(generation, &zero) : NULL;
}

INLINE __u64 boot_time_us(void) { return bpf_ktime_get_boot_ns() / 1000; }

INLINE __u64 limit_time_us(const struct settings *settings) {
    return settings->supplied_now_us ? settings->supplied_now_us : boot_time_us();
}

INLINE bool daemon_is_alive(const struct settings *settings) {
    return settings->relay_ifindex && boot_time_us() < settings->alive_until_us;
}

INLINE bool is_enforcing(const struct settings *settings) { return settings->serving && !settings->observing; }

// A packet can interrupt the daemon's run on the same CPU, so each decider has counters of its own.
#define COUNT_AS(decider, field)                                                                                       \
    do {                                                                                                               \
        __u32 counters_index = decider;                                                                                \
        struct counters *own_counters = bpf_map_lookup_elem(&counters, &counters_index);                               \
        if (own_counters) own_counters->field++;                                                                       \
    } while (0)

#define COUNT(field) COUNT_AS(DECIDER_KERNEL, field)

STAGE int count_unmetered(__u32 decider, __u32 reason) {
    __u64 index = opaque(reason);
    if (index < UNMETERED_REASONS) COUNT_AS(decider, unmetered[index]);
    return 0;
}

STAGE int count_at_listener(__u32 decider, __u32 ifindex, __u32 port, bool is_tls) {
    struct listener key = {ifindex, __builtin_bswap16(port), decider};
    struct listener_counters *found = bpf_map_lookup_elem(&listeners, &key);
    if (!found) {
        struct listener_counters zeros = {};
        bpf_map_update_elem(&listeners, &key, &zeros, BPF_NOEXIST);
        if (!(found = bpf_map_lookup_elem(&listeners, &key))) return 0;
    }
    found->requests += !is_tls;
    found->tls_connections += is_tls;
    return 0;
}
