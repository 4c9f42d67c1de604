// The settings, the active policy, the clock and the counters.
#pragma once

#include "bpf/base/maps.h"

// A function that takes a flow and its lock, which a stage cannot, and whose stack its callers' other calls do not pay
// for.
#define STATIC_FUNC static __attribute__((noinline))

// Linux 6.1 takes no map key or value from memory that a stage has been passed, so these copy the key to the stack.
#define WITH_KEY(key, call)                                                                                            \
    ({                                                                                                                 \
        __auto_type key_copy = *(key);                                                                                 \
        call;                                                                                                          \
    })
#define FIND(map, key) WITH_KEY(key, bpf_map_lookup_elem(&(map), &key_copy))
#define FIND_GROWING(map, key)                                                                                         \
    ({                                                                                                                 \
        __u32 only_index = 0;                                                                                          \
        void *table = bpf_map_lookup_elem(&(map), &only_index);                                                        \
        table ? WITH_KEY(key, bpf_map_lookup_elem(table, &key_copy)) : NULL;                                           \
    })
#define ERASE(map, key) WITH_KEY(key, bpf_map_delete_elem(&(map), &key_copy))
// Keep an update's result in an int: Linux 6.1 does not extend an error's sign to a long.
#define STORE(map, key, value, flags) WITH_KEY(key, bpf_map_update_elem(&(map), &key_copy, value, flags))

// Maps named local_* belong to one loaded copy of the programs, and are not pinned.
MAP(local_zeros, ARRAY, BPF_F_RDONLY_PROG, 1, __u32, struct text);

// For a value too big for the stack: inserts zeros, and returns the entry to be filled in, or null.
INLINE void *insert_zeros(void *map, const void *key) {
    __u32 index = 0;
    const void *zeros = bpf_map_lookup_elem(&local_zeros, &index);
    return zeros && !(int)bpf_map_update_elem(map, key, zeros, BPF_ANY) ? bpf_map_lookup_elem(map, key) : NULL;
}
#define INSERT_BLANK(map, key) WITH_KEY(key, insert_zeros(&(map), &key_copy))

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

GLOBAL_FUNC int count_unmetered(__u32 decider, __u32 reason) {
    __u64 index = opaque(reason);
    if (index < UNMETERED_REASONS) COUNT_AS(decider, unmetered[index]);
    return 0;
}

GLOBAL_FUNC int count_at_listener(__u32 decider, __u32 ifindex, __u32 port, bool is_tls) {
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
