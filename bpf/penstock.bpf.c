// The programs' entry points.
#include "maps.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Maps named local_* belong to one loaded copy of the programs and are not pinned.
MAP(local_mailbox, ARRAY, BPF_F_MMAPABLE, 1, __u32, struct command);

SEC("tc") int wire_ingress(struct __sk_buff *skb) { return -1; }
SEC("tc") int wire_egress(struct __sk_buff *skb) { return -1; }
SEC("tc") int relay_return(struct __sk_buff *skb) { return -1; }
SEC("tc") int control(struct __sk_buff *skb) { return 0; }
SEC("xdp.frags") int shed_blocked(struct xdp_md *xdp) { return XDP_PASS; }
