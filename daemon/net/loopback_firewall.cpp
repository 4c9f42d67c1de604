// Detects a firewall that drops INVALID packets on `lo`. Rule sets come in too many forms to parse, so this sends a
// reset that belongs to no connection, which conntrack marks INVALID and TCP ignores, and checks whether it arrives.
#include "daemon/net/loopback_firewall.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <fstream>

#include "daemon/support/socket_option.h"

namespace penstock {
namespace {

constexpr uint16_t unused_port = 1, probe_sequence = 0x5053;
constexpr int arrival_timeout_ms = 500;

bool conntrack_checks_windows() {
    int is_liberal = 1; // there is no such file unless conntrack is loaded
    std::ifstream("/proc/sys/net/netfilter/nf_conntrack_tcp_be_liberal") >> is_liberal;
    return !is_liberal;
}

tcphdr stray_reset(uint16_t from, uint16_t to) {
    constexpr uint8_t words = sizeof(tcphdr) / 4;
    tcphdr reset{};
    reset.th_sport = htons(from);
    reset.th_dport = htons(to);
    reset.th_seq = htonl(probe_sequence);
    reset.th_off = words;
    reset.th_flags = TH_RST;
    const uint64_t pseudo_header = uint64_t{2} * INADDR_LOOPBACK + IPPROTO_TCP + sizeof(reset);
    reset.th_sum = htons(~((pseudo_header + from + to + probe_sequence + (words << 12 | TH_RST)) % 0xffff));
    return reset;
}

// A raw socket is given every segment that passes the firewall, so this one keeps only the probe.
Descriptor open_probe_socket() {
    Descriptor socket(checked(::socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_TCP), "cannot make a raw socket"));
    std::array<sock_filter, 5> only_probes{{
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, offsetof(tcphdr, th_seq)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, probe_sequence, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
    }};
    set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{only_probes.size(), only_probes.data()});
    while (::recv(socket.get(), nullptr, 0, MSG_DONTWAIT) >= 0) continue; // discard what arrived before the filter
    return socket;
}

bool is_dropped(const tcphdr &probe) {
    const Descriptor socket = open_probe_socket();
    const sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const auto *address = reinterpret_cast<const sockaddr *>(&loopback);
    if (::sendto(socket.get(), &probe, sizeof(probe), 0, address, sizeof(loopback)) < 0) return errno == EPERM;
    pollfd arrival{.fd = socket.get(), .events = POLLIN};
    return ::poll(&arrival, 1, arrival_timeout_ms) == 0;
}

} // namespace

std::optional<std::string> loopback_firewall_fault(const std::set<uint16_t> &ports) {
    if (!conntrack_checks_windows()) return std::nullopt;
    for (const uint16_t port : ports) {
        if (!is_dropped(stray_reset(unused_port, port)) && !is_dropped(stray_reset(port, unused_port))) continue;
        return "the firewall drops INVALID packets of port " + std::to_string(port) +
               " on lo, which stalls limited connections; accept lo ahead of that rule, or run "
               "`sysctl net.netfilter.nf_conntrack_tcp_be_liberal=1`";
    }
    return std::nullopt;
}

} // namespace penstock
