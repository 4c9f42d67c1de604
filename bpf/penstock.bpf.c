// The programs' entry points. To follow a request, read ingress.h, request.h and decide.h, then egress.h.

#include "bpf/control.h"
#include "bpf/egress.h"
#include "bpf/ingress.h"
#include "bpf/tcp/blocks.h"
#include "bpf/tcp/move.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// TCX takes TC_ACT_STOLEN to mean "next program". A redirect to no device also frees the packet and reports success.
INLINE int portable_verdict(int verdict) { return verdict == STOLEN ? bpf_redirect(0, 0) : verdict; }

SEC("tc") int wire_ingress(struct __sk_buff *skb) {
    struct settings *settings = the_settings();
    struct workspace *w = workspace_of(DECIDER_KERNEL);
    if (!settings || !w) return PASS;
    __u32 cb_tag = read_cb_tag(skb, settings);
    if (cb_tag != TAG_NONE) clear_cb_tag(skb);
    if (cb_tag == TAG_FOR_APP) return PASS;
    if (settings->blocks_in_tc && cb_tag == TAG_NONE && is_blocked_at_tc(skb, &w->packet, settings)) return DROP;
    int verdict = from_client(skb, w, settings, cb_tag == TAG_CLIENT_REPLAYED);
    settle_now(w);
    return portable_verdict(verdict);
}

SEC("tc") int wire_egress(struct __sk_buff *skb) {
    struct settings *settings = the_settings();
    struct workspace *w = workspace_of(DECIDER_KERNEL);
    if (!settings || !w) return PASS;
    __u32 cb_tag = read_cb_tag(skb, settings);
    if (cb_tag & TAG_NEEDS_ROUTE) {
        set_cb_tag(skb, settings, cb_tag & ~TAG_NEEDS_ROUTE);
        bpf_skb_change_type(skb, PACKET_HOST);
        return bpf_redirect_neigh(skb->ifindex, NULL, 0, 0);
    }
    if (cb_tag == TAG_CLONE) return rewrite_clone(skb, w, settings);
    // On loopback these two are on their way to the ingress hook.
    if (cb_tag == TAG_FOR_APP || cb_tag == TAG_CLIENT_REPLAYED) return PASS;
    if (cb_tag != TAG_NONE) clear_cb_tag(skb);
    if (cb_tag == TAG_FOR_CLIENT) return PASS;
    int verdict = from_app(skb, w, settings, cb_tag == TAG_APP_REPLAYED);
    settle_now(w);
    return portable_verdict(verdict);
}

// These stand in for the two above while the daemon moves them ahead of another program.
SEC("tc") int wire_in_new(struct __sk_buff *skb) { return run_at_new_place(skb, HOOK_INGRESS); }
SEC("tc") int wire_in_old(struct __sk_buff *skb) { return run_at_old_place(skb, HOOK_INGRESS); }
SEC("tc") int wire_out_new(struct __sk_buff *skb) { return run_at_new_place(skb, HOOK_EGRESS); }
SEC("tc") int wire_out_old(struct __sk_buff *skb) { return run_at_old_place(skb, HOOK_EGRESS); }

// At the ingress of the host's end of the daemon's veth pair.
SEC("tc") int relay_return(struct __sk_buff *skb) {
    const struct settings *settings = the_settings();
    struct workspace *w = workspace_of(DECIDER_KERNEL);
    return settings && w ? return_from_relay(skb, w, settings) : DROP;
}

// Run by the daemon with BPF_PROG_RUN. It is a TC program because only those could take spin locks before Linux 6.6.
SEC("tc") int control(struct __sk_buff *skb) {
    const struct settings *settings = the_settings();
    struct workspace *w = workspace_of(DECIDER_DAEMON);
    if (!settings || !w) return false;
    bool is_done = run_command(skb, w, settings);
    settle_now(w);
    return is_done;
}

SEC("xdp.frags") int drop_blocked(struct xdp_md *xdp) {
    const struct settings *settings = the_settings();
    return settings && is_blocked_at_xdp(xdp, settings) ? XDP_DROP : XDP_PASS;
}
