// Builds the relay's network namespace and veth pair, with their routes and sysctls.
#include "daemon/relay/relay_network.h"

#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <array>
#include <future>

#include "daemon/datapath/libbpf_options.h"
#include "penstock/relay.h"

namespace penstock {
namespace {

constexpr const char *private_name = "relay";
constexpr uint32_t largest_mtu = ETH_MAX_MTU;
constexpr uint8_t arrivals_table = 100;
constexpr uint16_t create = NLM_F_CREATE | NLM_F_EXCL, create_or_replace = NLM_F_CREATE | NLM_F_REPLACE;

Descriptor current_namespace() {
    return Descriptor(checked(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open the network namespace"));
}

// We mount /proc for ourselves, since containers and hardened services get a /proc/sys that cannot be written.
Descriptor mount_proc() {
    const std::string attempt = "mount /proc for the relay's namespace";
    const Descriptor context(checked(fsopen("proc", FSOPEN_CLOEXEC), attempt));
    checked(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), attempt);
    return Descriptor(checked(fsmount(context.get(), FSMOUNT_CLOEXEC, 0), attempt));
}

void set_sysctl(const Descriptor &proc, const std::string &name, const std::string &value) {
    const std::string attempt = "set " + name + " in the relay's namespace";
    const Descriptor file(checked(openat(proc.get(), ("sys/net/" + name).c_str(), O_WRONLY | O_CLOEXEC), attempt));
    checked(write(file.get(), value.data(), value.size()), attempt);
}

void create_pair(Netlink &netlink, const Descriptor &host_namespace) {
    std::array<__u8, shared::MAC_LENGTH> mac{};
    shared::set_frame_kind(mac.data(), shared::FRAME_RELAYED);
    NetlinkRequest request(RTM_NEWLINK, create, ifinfomsg{.ifi_index = RelayNetwork::private_ifindex});
    request.put_text(IFLA_IFNAME, private_name).put(IFLA_ADDRESS, mac);
    request.begin_nest(IFLA_LINKINFO).put_text(IFLA_INFO_KIND, "veth").begin_nest(IFLA_INFO_DATA);
    request.begin_nest(VETH_INFO_PEER).put_header(ifinfomsg{}).put_text(IFLA_IFNAME, "penstock%d");
    request.put(IFLA_NET_NS_FD, static_cast<uint32_t>(host_namespace.get()));
    request.end_nest().end_nest().end_nest();
    netlink.ask(request, "create the relay's veth pair");
}

void delete_pair(Netlink &netlink) {
    NetlinkRequest request(RTM_DELLINK, 0, ifinfomsg{.ifi_index = RelayNetwork::private_ifindex});
    try {
        netlink.ask(request, "delete the relay's veth pair");
    } catch (const std::system_error &error) {
        if (error.code() != std::errc::no_such_device) throw;
    }
}

unsigned peer_of(Netlink &netlink, unsigned ifindex) {
    unsigned peer = 0;
    NetlinkRequest request(RTM_GETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(ifindex)});
    netlink.ask(request, "find the relay's veth pair",
                [&](NetlinkData link) { peer = link.after<ifinfomsg>()[IFLA_LINK].as<uint32_t>(); });
    return peer;
}

void bring_up(Netlink &netlink, unsigned ifindex) {
    constexpr unsigned flags = IFF_UP | IFF_NOARP;
    NetlinkRequest request(RTM_NEWLINK, 0,
                           ifinfomsg{.ifi_index = static_cast<int>(ifindex), .ifi_flags = flags, .ifi_change = flags});
    netlink.ask(request.put(IFLA_MTU, largest_mtu), "bring up the relay's veth pair");
}

// Linux accepts no gateway in a namespace that has never had a local address, so bring loopback up. Then remove
// 127.0.0.1, or the packets of the host's own loopback connections would never leave the namespace.
void bring_up_loopback(Netlink &netlink) {
    const unsigned ifindex = if_nametoindex("lo");
    bring_up(netlink, ifindex);
    NetlinkRequest request(RTM_DELADDR, 0, ifaddrmsg{.ifa_family = AF_INET, .ifa_index = ifindex});
    netlink.ask(request, "remove the loopback address of the relay's namespace");
}

// Every packet that arrives is delivered locally, and every packet that a socket sends goes out through the pair. The
// gateway does not exist. Naming one keeps the neighbour table, which all namespaces share, from getting an entry for
// each client.
void add_routes(Netlink &netlink, uint8_t family, unsigned ifindex) {
    const std::string attempt = "route the relay's namespace";
    in6_addr gateway{};
    inet_pton(family, family == AF_INET ? "169.254.0.1" : "fe80::1", &gateway);
    NetlinkRequest out(RTM_NEWROUTE, create_or_replace,
                       rtmsg{.rtm_family = family,
                             .rtm_table = RT_TABLE_MAIN,
                             .rtm_protocol = RTPROT_STATIC,
                             .rtm_type = RTN_UNICAST,
                             .rtm_flags = RTNH_F_ONLINK});
    out.put(RTA_OIF, uint32_t{ifindex})
        .put_bytes(RTA_GATEWAY, &gateway, family == AF_INET ? sizeof(in_addr) : sizeof(gateway));
    netlink.ask(out, attempt);

    NetlinkRequest local(RTM_NEWROUTE, create_or_replace,
                         rtmsg{.rtm_family = family,
                               .rtm_table = arrivals_table,
                               .rtm_protocol = RTPROT_STATIC,
                               .rtm_scope = RT_SCOPE_HOST,
                               .rtm_type = RTN_LOCAL});
    netlink.ask(local.put(RTA_OIF, uint32_t{ifindex}), attempt);
}

// The rule matches the device by name, so it also applies to a replacement pair.
void add_arrivals_rule(Netlink &netlink, uint8_t family) {
    NetlinkRequest rule(RTM_NEWRULE, create,
                        fib_rule_hdr{.family = family, .table = arrivals_table, .action = FR_ACT_TO_TBL});
    netlink.ask(rule.put_text(FRA_IIFNAME, private_name), "route the relay's namespace");
}

void attach_to_ingress(unsigned ifindex, int program) {
    auto hook = libbpf_options<bpf_tc_hook>();
    hook.ifindex = static_cast<int>(ifindex);
    hook.attach_point = BPF_TC_INGRESS;
    auto options = libbpf_options<bpf_tc_opts>();
    options.prog_fd = program;
    options.flags = BPF_TC_F_REPLACE;
    options.handle = options.priority = 1;
    if (const int result = bpf_tc_hook_create(&hook); result != -EEXIST)
        checked(result, "add a queueing discipline to the relay's veth pair");
    checked(bpf_tc_attach(&hook, &options), "attach to the relay's veth pair");
}

std::string default_congestion_control() {
    const std::string attempt = "find the host's congestion control";
    const Descriptor sample(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), attempt));
    std::array<char, 32> name{};
    socklen_t size = name.size() - 1;
    checked(getsockopt(sample.get(), SOL_TCP, TCP_CONGESTION, name.data(), &size), attempt);
    return name.data();
}

} // namespace

RelayNetwork::RelayNetwork(int relay_return_program)
    : program_(relay_return_program), congestion_control_(default_congestion_control()),
      host_namespace_(current_namespace()) {
    std::async(std::launch::async, [this] { build_namespace(); }).get(); // unshare() moves the calling thread for good
    replace_pair();
}

void RelayNetwork::build_namespace() {
    checked(unshare(CLONE_NEWNET), "make the relay's network namespace, which takes CAP_SYS_ADMIN");
    private_namespace_ = current_namespace();
    Netlink &netlink = private_netlink_.emplace(NETLINK_ROUTE);

    const Descriptor proc = mount_proc();
    set_sysctl(proc, "ipv4/ip_unprivileged_port_start", "0"); // for IPv6 too; saves needing CAP_NET_BIND_SERVICE
    set_sysctl(proc, "ipv4/tcp_max_tw_buckets", "0"); // a later connection on the same ports may need splitting too
    set_sysctl(proc, "ipv4/tcp_no_metrics_save", "1");
    // These two keep a socket's first round-trip sample from slowing it down. See RepairSocket::prime().
    set_sysctl(proc, "ipv4/tcp_congestion_control", "reno");
    set_sysctl(proc, "ipv4/tcp_min_rtt_wlen", "0");
    set_sysctl(proc, "ipv4/conf/all/route_localnet", "1");
    set_sysctl(proc, "ipv4/conf/all/rp_filter", "0");
    set_sysctl(proc, "ipv4/conf/default/rp_filter", "0");
    bring_up_loopback(netlink);
    add_arrivals_rule(netlink, AF_INET);

    has_ipv6_ = faccessat(proc.get(), "sys/net/ipv6", F_OK, 0) == 0; // not if booted with ipv6.disable=1
    if (!has_ipv6_) return;
    add_arrivals_rule(netlink, AF_INET6);
    set_sysctl(proc, "ipv6/conf/all/disable_ipv6", "0");
}

void RelayNetwork::configure_pair() {
    attach_to_ingress(host_ifindex_, program_);
    Netlink host_netlink(NETLINK_ROUTE);
    bring_up(host_netlink, host_ifindex_);
    bring_up(*private_netlink_, private_ifindex);
    add_routes(*private_netlink_, AF_INET, private_ifindex);
    if (has_ipv6_) add_routes(*private_netlink_, AF_INET6, private_ifindex);
}

void RelayNetwork::replace_pair() {
    delete_pair(*private_netlink_);
    create_pair(*private_netlink_, host_namespace_);
    host_ifindex_ = peer_of(*private_netlink_, private_ifindex);
    configure_pair();
}

Descriptor RelayNetwork::open_socket(int family, int type) const {
    checked(setns(private_namespace_.get(), CLONE_NEWNET), "enter the relay's namespace");
    const int opened = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int error = errno;
    checked(setns(host_namespace_.get(), CLONE_NEWNET), "leave the relay's namespace");
    errno = error;
    return Descriptor(checked(opened, "open a socket in the relay's namespace"));
}

// Bound to no device, so that it goes on working with a new pair.
Descriptor RelayNetwork::open_packet_socket(int type, uint16_t ethertype) const {
    Descriptor opened = open_socket(AF_PACKET, type);
    const sockaddr_ll address{.sll_family = AF_PACKET, .sll_protocol = htons(ethertype)};
    checked(bind(opened.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)),
            "listen on the relay's veth pair");
    return opened;
}

sockaddr_ll RelayNetwork::link_address(uint16_t ethertype) {
    return {.sll_family = AF_PACKET,
            .sll_protocol = htons(ethertype),
            .sll_ifindex = private_ifindex,
            .sll_halen = ETH_ALEN};
}

} // namespace penstock
