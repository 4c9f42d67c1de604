// The filter on a clsact qdisc that holds an instance's program on one direction of an interface.
#include "daemon/datapath/tc_filter.h"

#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/libbpf.h>
#include <linux/if_ether.h>
#include <linux/membarrier.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include <set>

#include "daemon/datapath/libbpf_options.h"
#include "daemon/net/netlink.h"
#include "daemon/support/sha256.h"
#include "daemon/support/system.h"

namespace penstock {
namespace {

// Other tools count their handles up from 1, and the kernel gives out none with this bit.
constexpr uint32_t handle_marker = 1U << 31;
// A filter moves by being added again, so the instance has two handles, which differ in this bit.
constexpr uint32_t other_handle_bit = 1;

int attach_point(Direction direction) { return direction == Direction::ingress ? BPF_TC_INGRESS : BPF_TC_EGRESS; }

bpf_tc_hook hook_at(const Interface &interface, int points) {
    auto hook = libbpf_options<bpf_tc_hook>();
    hook.ifindex = static_cast<int>(interface.index);
    hook.attach_point = static_cast<bpf_tc_attach_point>(points);
    return hook;
}

} // namespace

void TcFilter::check_qdisc(const Interface &interface) {
    NetlinkRequest request(RTM_GETQDISC, NLM_F_DUMP, tcmsg{});
    Netlink(NETLINK_ROUTE).ask(request, "cannot list the queueing disciplines", [&](NetlinkData reply) {
        const auto header = reply.as<tcmsg>();
        if (static_cast<unsigned>(header.tcm_ifindex) != interface.index || header.tcm_parent != TC_H_CLSACT) return;
        if (reply.after<tcmsg>()[TCA_KIND].text() != "ingress") return;
        throw std::runtime_error("interface " + interface.name +
                                 " has an `ingress` qdisc, which cannot hold a program for egress; replace it with "
                                 "`clsact`, which takes the same filters");
    });
}

TcFilter::TcFilter(const std::string &instance, Interface interface, Direction direction)
    : interface_(std::move(interface)), direction_(direction),
      handle_(leading_word(sha256("penstock " + instance)) | handle_marker) {}

std::vector<TcHook::Entry> TcFilter::list() const {
    const std::vector<Filter> all = filters(direction_);
    const uint32_t usable = first_usable_priority(all);
    std::vector<Entry> entries;
    for (const Filter &filter : all) {
        // Packets start in chain 0. An entry with no handle only announces a priority.
        if (filter.chain || !filter.handle) continue;
        entries.push_back({.program_id = filter.program_id,
                           .description = "a " + filter.kind + " filter of priority " + std::to_string(filter.priority),
                           .is_ours = is_ours(filter),
                           .can_be_overtaken = filter.priority >= usable});
    }
    return entries;
}

void TcFilter::attach_first(int program) const {
    check_qdisc(interface_);
    bpf_tc_hook both = hook_at(interface_, BPF_TC_INGRESS | BPF_TC_EGRESS);
    if (const int result = bpf_tc_hook_create(&both); result != -EEXIST) {
        checked(result, "cannot add a clsact qdisc to " + interface_.name);
    }
    const std::vector<Filter> earlier = ours();
    set(first_usable_priority(filters(direction_)), earlier.empty() ? handle_ : earlier[0].handle ^ other_handle_bit,
        program);
    if (earlier.empty()) return;
    // Packets that were already past the new filter's position still need the earlier filter, so wait for them (an RCU
    // grace period) before removing it.
    ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
    erase(earlier[0]);
}

void TcFilter::replace(int program) const {
    const std::vector<Filter> present = ours();
    if (present.empty()) throw std::runtime_error("the filter on " + interface_.name + " has been removed");
    if (present.size() > 1) erase(present[1]); // left over from a crash in attach_first()
    set(present[0].priority, present[0].handle, program);
}

void TcFilter::remove() const {
    const std::vector<Filter> present = ours();
    for (const Filter &filter : present) erase(filter);
    if (!present.empty() && filters(Direction::ingress).empty() && filters(Direction::egress).empty()) {
        bpf_tc_hook both = hook_at(interface_, BPF_TC_INGRESS | BPF_TC_EGRESS);
        checked(bpf_tc_hook_destroy(&both), "cannot remove the clsact qdisc of " + interface_.name);
    }
}

// The lowest priority number that our filter can share. Within one priority, the newest filter runs first.
uint32_t TcFilter::first_usable_priority(const std::vector<Filter> &filters) {
    std::set<uint32_t> unusable;
    for (const Filter &filter : filters) {
        if (!filter.chain && !filter.is_plain_bpf) unusable.insert(filter.priority);
    }
    uint32_t priority = 1;
    while (unusable.contains(priority)) priority++;
    return priority;
}

std::vector<TcFilter::Filter> TcFilter::filters(Direction direction) const {
    std::vector<Filter> all;
    const uint32_t parent =
        TC_H_MAKE(TC_H_CLSACT, direction == Direction::ingress ? TC_H_MIN_INGRESS : TC_H_MIN_EGRESS);
    NetlinkRequest request(RTM_GETTFILTER, NLM_F_DUMP,
                           tcmsg{.tcm_ifindex = static_cast<int>(interface_.index), .tcm_parent = parent});
    Netlink(NETLINK_ROUTE).ask(request, "cannot list the filters of " + interface_.name, [&](NetlinkData reply) {
        const auto header = reply.as<tcmsg>();
        const NetlinkData attributes = reply.after<tcmsg>();
        const std::string kind = attributes[TCA_KIND].text();
        all.push_back({.chain = attributes[TCA_CHAIN].as<uint32_t>(),
                       .priority = TC_H_MAJ(header.tcm_info) >> 16,
                       .handle = header.tcm_handle,
                       .program_id = kind == "bpf" ? attributes[TCA_OPTIONS][TCA_BPF_ID].as<uint32_t>() : 0,
                       .kind = kind,
                       .is_plain_bpf = kind == "bpf" && TC_H_MIN(header.tcm_info) == htons(ETH_P_ALL)});
    });
    return all;
}

bool TcFilter::is_ours(const Filter &filter) const {
    return filter.is_plain_bpf && (filter.handle | other_handle_bit) == (handle_ | other_handle_bit);
}

std::vector<TcFilter::Filter> TcFilter::ours() const {
    std::vector<Filter> all = filters(direction_);
    std::erase_if(all, [this](const Filter &filter) { return !is_ours(filter); });
    return all;
}

void TcFilter::set(uint32_t priority, uint32_t handle, int program) const {
    const bpf_tc_hook hook = hook_at(interface_, attach_point(direction_));
    auto options = libbpf_options<bpf_tc_opts>();
    options.prog_fd = program;
    options.flags = BPF_TC_F_REPLACE;
    options.handle = handle;
    options.priority = priority;
    checked(bpf_tc_attach(&hook, &options), "cannot attach to " + interface_.name);
}

void TcFilter::erase(const Filter &filter) const {
    const bpf_tc_hook hook = hook_at(interface_, attach_point(direction_));
    auto options = libbpf_options<bpf_tc_opts>();
    options.handle = filter.handle;
    options.priority = filter.priority;
    checked(bpf_tc_detach(&hook, &options), "cannot detach from " + interface_.name);
}

} // namespace penstock
