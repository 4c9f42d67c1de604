// Lets the daemon move a program to the front of its hook. Linux has no such operation, so the program is attached
// again at the front and then removed from its old place. In between it is there twice, and these wrappers make it run
// exactly once for each packet.
#pragma once

#include "bpf/tcp/packet.h"

enum hook { HOOK_INGRESS, HOOK_EGRESS, HOOKS };

// The real programs. The map is pinned, so the wrappers keep working if the daemon dies in the middle of a move.
MAP(moving_programs, PROG_ARRAY, 0, HOOKS, __u32, __u32);

// Records that this CPU's current packet has been through the new place. A packet stays on one CPU for the whole hook,
// whereas a mark in the packet could be overwritten by the programs in between.
struct passed {
    __u64 ifindex, until_us;
};
MAP(local_passed, PERCPU_ARRAY, 0, HOOKS, __u32, struct passed);

// The record expires because the new place disappears if the daemon dies before it has pinned the link.
enum { PASSED_LIFETIME_US = 200 * 1000 };

INLINE int run_at_new_place(struct __sk_buff *skb, __u32 hook) {
    struct passed *passed = FIND(local_passed, &hook);
    if (passed) *passed = (struct passed){skb->ifindex, boot_time_us() + PASSED_LIFETIME_US};
    bpf_tail_call(skb, &moving_programs, hook);
    return PASS;
}

INLINE int run_at_old_place(struct __sk_buff *skb, __u32 hook) {
    const struct passed *passed = FIND(local_passed, &hook);
    if (passed && passed->ifindex == skb->ifindex && boot_time_us() < passed->until_us) return PASS;
    bpf_tail_call(skb, &moving_programs, hook);
    return PASS;
}
