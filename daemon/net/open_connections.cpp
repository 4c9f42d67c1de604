// Lists open connections through sock_diag and conntrack.
#include "daemon/net/open_connections.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <linux/inet_diag.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

#include <array>
#include <bit>
#include <system_error>

#include "daemon/net/netlink.h"

namespace penstock {
namespace {

shared::address address_in(int family, const shared::address &raw) {
    shared::address address = raw;
    if (family == AF_INET) shared::set_ipv4(&address, raw.words[0]);
    return address;
}

void add_sockets(FlowKeys &found, const Ports &ports, uint8_t family) {
    constexpr uint32_t open_states = ~(1U << TCP_LISTEN | 1U << TCP_SYN_SENT | 1U << TCP_TIME_WAIT | 1U << TCP_CLOSE);
    NetlinkRequest request(
        SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
        inet_diag_req_v2{.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = open_states});
    Netlink(NETLINK_SOCK_DIAG).ask(request, "cannot list the open sockets", [&](NetlinkData reply) {
        const inet_diag_sockid socket = reply.as<inet_diag_msg>().id;
        if (!ports.contains(ntohs(socket.idiag_sport))) return;
        found.insert({.client = address_in(family, std::bit_cast<shared::address>(socket.idiag_dst)),
                      .server = address_in(family, std::bit_cast<shared::address>(socket.idiag_src)),
                      .client_port = socket.idiag_dport,
                      .server_port = socket.idiag_sport});
    });
}

void add_if_open(FlowKeys &found, const Ports &ports, NetlinkData entry) {
    const NetlinkData attributes = entry.after<nfgenmsg>();
    const NetlinkData transport = attributes[CTA_TUPLE_ORIG][CTA_TUPLE_PROTO];
    const auto server_port = transport[CTA_PROTO_DST_PORT].as<__be16>();
    if (transport[CTA_PROTO_NUM].as<uint8_t>() != IPPROTO_TCP || !ports.contains(ntohs(server_port))) return;
    const auto state = attributes[CTA_PROTOINFO][CTA_PROTOINFO_TCP][CTA_PROTOINFO_TCP_STATE].as<uint8_t>();
    if (state == TCP_CONNTRACK_TIME_WAIT || state == TCP_CONNTRACK_CLOSE) return;

    const int family = entry.as<nfgenmsg>().nfgen_family;
    const auto address = [&](uint16_t ipv4, uint16_t ipv6) {
        const NetlinkData addresses = attributes[CTA_TUPLE_ORIG][CTA_TUPLE_IP];
        return address_in(family, addresses[family == AF_INET ? ipv4 : ipv6].as<shared::address>());
    };
    found.insert({.client = address(CTA_IP_V4_SRC, CTA_IP_V6_SRC),
                  .server = address(CTA_IP_V4_DST, CTA_IP_V6_DST),
                  .client_port = transport[CTA_PROTO_SRC_PORT].as<__be16>(),
                  .server_port = server_port});
}

void add_conntrack_entries(FlowKeys &found, const Ports &ports) try {
    NetlinkRequest request(NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET, NLM_F_DUMP, nfgenmsg{});
    Netlink(NETLINK_NETFILTER).ask(request, "cannot list the tracked connections", [&](NetlinkData entry) {
        add_if_open(found, ports, entry);
    });
} catch (const std::system_error &failure) {
    // These two mean a kernel without connection tracking, which has nothing to list.
    if (failure.code() != std::errc::protocol_not_supported && failure.code() != std::errc::invalid_argument) throw;
}

} // namespace

FlowKeys list_open_connections(const Ports &ports) {
    FlowKeys found;
    add_sockets(found, ports, AF_INET);
    add_sockets(found, ports, AF_INET6);
    add_conntrack_entries(found, ports);
    return found;
}

void drop_local_clients(FlowKeys &connections) {
    std::set<std::array<uint32_t, 4>> own;
    NetlinkRequest request(RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{});
    Netlink(NETLINK_ROUTE).ask(request, "cannot list the host's addresses", [&](NetlinkData reply) {
        const NetlinkData attributes = reply.after<ifaddrmsg>();
        const NetlinkData local = attributes[IFA_LOCAL] ? attributes[IFA_LOCAL] : attributes[IFA_ADDRESS];
        own.insert(std::to_array(address_in(reply.as<ifaddrmsg>().ifa_family, local.as<shared::address>()).words));
    });
    std::erase_if(connections, [&](const shared::flow_key &connection) {
        return shared::is_loopback(&connection.client) || own.contains(std::to_array(connection.client.words));
    });
}

} // namespace penstock
