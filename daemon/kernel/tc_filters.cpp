// An instance's two TC filters on one interface.
#include "daemon/kernel/tc_filters.h"

#include <arpa/inet.h>

#include <bpf/libbpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include <set>

#include "daemon/kernel/libbpf_options.h"
#include "daemon/kernel/netlink.h"
#include "daemon/support/sha256.h"
#include "daemon/support/system.h"

namespace penstock {
namespace {

// Other tools count their handles up from 1, and the kernel gives out none with this bit.
constexpr uint32_t handle_marker = 1U << 31;

bpf_tc_hook hook_at(const Interface &interface, int points) {
    auto hook = libbpf_options<bpf_tc_hook>();
    hook.ifindex = static_cast<int>(interface.index);
    hook.attach_point = static_cast<bpf_tc_attach_point>(points);
    return hook;
}

// "clsact", "ingress", or nothing.
std::string ingress_discipline(const Interface &interface) {
    std::string kind;
    NetlinkRequest request(RTM_GETQDISC, NLM_F_DUMP, tcmsg{});
    Netlink(NETLINK_ROUTE).ask(request, "cannot list the queueing disciplines", [&](NetlinkData reply) {
        const auto header = reply.as<tcmsg>();
        if (static_cast<unsigned>(header.tcm_ifindex) == interface.index && header.tcm_parent == TC_H_CLSACT) {
            kind = reply.after<tcmsg>()[TCA_KIND].text();
        }
    });
    return kind;
}

} // namespace

TcFilters::TcFilters(const std::string &instance, Interface interface)
    : interface_(std::move(interface)), handle_(leading_word(sha256("penstock " + instance)) | handle_marker) {}

void TcFilters::check_place() const {
    if (ingress_discipline(interface_) != "ingress") return;
    throw std::runtime_error("interface " + interface_.name +
                             " has an `ingress` qdisc, which cannot hold a program for egress; replace it with "
                             "`clsact`, which takes the same filters");
}

void TcFilters::attach(int ingress_program, int egress_program) const {
    check_place();
    bpf_tc_hook both = hook_at(interface_, BPF_TC_INGRESS | BPF_TC_EGRESS);
    if (const int result = bpf_tc_hook_create(&both); result != -EEXIST) {
        checked(result, "cannot add a clsact qdisc to " + interface_.name);
    }
    // In this order, no request is charged whose response would go unseen.
    attach(egress, egress_program);
    attach(ingress, ingress_program);
}

void TcFilters::remove() const {
    if (!exist()) return;
    for (const Direction direction : {ingress, egress}) {
        const bpf_tc_hook hook = hook_at(interface_, direction == ingress ? BPF_TC_INGRESS : BPF_TC_EGRESS);
        auto ours = libbpf_options<bpf_tc_opts>();
        ours.handle = handle_;
        ours.priority = priority_of_ours(direction);
        if (ours.priority) checked(bpf_tc_detach(&hook, &ours), "cannot detach from " + interface_.name);
    }
    if (list(ingress).empty() && list(egress).empty()) {
        bpf_tc_hook both = hook_at(interface_, BPF_TC_INGRESS | BPF_TC_EGRESS);
        checked(bpf_tc_hook_destroy(&both), "cannot remove the clsact qdisc of " + interface_.name);
    }
}

std::vector<TcFilters::Filter> TcFilters::list(Direction direction) const {
    std::vector<Filter> filters;
    const uint32_t parent = TC_H_MAKE(TC_H_CLSACT, direction == ingress ? TC_H_MIN_INGRESS : TC_H_MIN_EGRESS);
    NetlinkRequest request(RTM_GETTFILTER, NLM_F_DUMP,
                           tcmsg{.tcm_ifindex = static_cast<int>(interface_.index), .tcm_parent = parent});
    Netlink(NETLINK_ROUTE).ask(request, "cannot list the filters of " + interface_.name, [&](NetlinkData reply) {
        const auto header = reply.as<tcmsg>();
        filters.push_back({.priority = TC_H_MAJ(header.tcm_info) >> 16,
                           .handle = header.tcm_handle,
                           .is_plain_bpf = TC_H_MIN(header.tcm_info) == htons(ETH_P_ALL) &&
                                           reply.after<tcmsg>()[TCA_KIND].text() == "bpf"});
    });
    return filters;
}

uint32_t TcFilters::priority_of_ours(Direction direction) const {
    for (const Filter &filter : list(direction)) {
        if (filter.is_plain_bpf && filter.handle == handle_) return filter.priority;
    }
    return 0;
}

// Within one priority the newest filter runs first.
uint32_t TcFilters::first_usable_priority(Direction direction) const {
    std::set<uint32_t> unusable;
    for (const Filter &filter : list(direction)) {
        if (!filter.is_plain_bpf) unusable.insert(filter.priority);
    }
    uint32_t priority = 1;
    while (unusable.contains(priority)) priority++;
    return priority;
}

void TcFilters::attach(Direction direction, int program) const {
    const uint32_t present = priority_of_ours(direction);
    const bpf_tc_hook hook = hook_at(interface_, direction == ingress ? BPF_TC_INGRESS : BPF_TC_EGRESS);
    auto ours = libbpf_options<bpf_tc_opts>();
    ours.prog_fd = program;
    ours.flags = BPF_TC_F_REPLACE;
    ours.handle = handle_;
    ours.priority = present ? present : first_usable_priority(direction);
    checked(bpf_tc_attach(&hook, &ours), "cannot attach to " + interface_.name);
}

} // namespace penstock
