// What a network can do to packets.
#include "tests/support/conditions.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <poll.h>

#include <map>
#include <random>

#include "tests/support/connection.h"

namespace penstock::lab {

namespace {

void on_every_device(const Lab &lab, const std::string &script) {
    lab.client.sh("device=eth0; " + script);
    lab.server.sh("device=eth0; " + script);
    lab.router.sh("for device in to_client to_server; do " + script + "; done");
}

const iphdr &ipv4_header(const std::string &packet) { return *reinterpret_cast<const iphdr *>(packet.data()); }
const ip6_hdr &ipv6_header(const std::string &packet) { return *reinterpret_cast<const ip6_hdr *>(packet.data()); }
bool is_ipv4(const std::string &packet) { return ipv4_header(packet).version == 4; }

// The next TCP packet that has come into the router, if any is waiting.
std::optional<std::string> capture(int socket) {
    for (;;) {
        std::string packet(2048, '\0');
        sockaddr_ll link{};
        socklen_t size = sizeof link;
        const ssize_t length =
            recvfrom(socket, packet.data(), packet.size(), MSG_DONTWAIT, reinterpret_cast<sockaddr *>(&link), &size);
        if (length < 0) return std::nullopt;
        packet.resize(length);
        if (link.sll_pkttype != PACKET_HOST || link.sll_protocol == htons(ETH_P_ARP)) continue;
        if ((is_ipv4(packet) ? ipv4_header(packet).protocol : ipv6_header(packet).ip6_nxt) == IPPROTO_TCP)
            return packet;
    }
}

} // namespace

void set_offloads(const Lab &lab, Offloads offloads) {
    if (offloads == Offloads::verified) {
        lab.server.sh("ethtool -K eth0 tso off");
        lab.router.sh("ethtool -K to_client tx off");
    } else if (offloads == Offloads::off) {
        on_every_device(lab, "ethtool -K $device tx off rx off sg off tso off gso off gro off");
    }
}

void keep_packets_in_order(const std::set<const Host *> &hosts) {
    for (const Host *host : hosts) {
        host->sh(
            "unshare --mount sh -ec 'mount -t sysfs sysfs /sys; echo 1 | tee /sys/class/net/*/queues/rx-*/rps_cpus'");
    }
}

void set_mtu(const Lab &lab, int mtu) { on_every_device(lab, "ip link set $device mtu " + std::to_string(mtu)); }

void narrow_path(const Lab &lab, int mtu) {
    for (const std::string &address : {lab.client.ipv4(), lab.client.ipv6()})
        lab.router.sh("ip route replace " + address + " dev to_client mtu lock " + std::to_string(mtu));
}

std::string random_loss(int percent) {
    return "meta l4proto tcp numgen random mod 100 < " + std::to_string(percent) + " drop";
}

void hasten_retransmission(const Lab &lab) {
    for (const Host *host : {&lab.client, &lab.server})
        for (const std::string &gateway : {host->ipv4(1), host->ipv6(1)})
            host->sh("ip route replace default via " + gateway + " rto_min 20ms");
}

DelayLine::DelayLine(const Lab &lab, const Disorder &disorder)
    : router_(lab.router), incoming_(router_.socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_ALL))),
      outgoing_ipv4_(router_.socket(AF_INET, SOCK_RAW, IPPROTO_RAW)),
      outgoing_ipv6_(router_.socket(AF_INET6, SOCK_RAW, IPPROTO_RAW)) {
    set_option(incoming_.get(), SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20);
    router_.firewall("prerouting", {"meta l4proto tcp drop"});
    thread_ = std::jthread([this, disorder](const std::stop_token &stop) { forward(stop, disorder); });
}

DelayLine::~DelayLine() { router_.firewall("prerouting", {}); }

void DelayLine::forward(const std::stop_token &stop, const Disorder &disorder) const {
    using Clock = std::chrono::steady_clock;
    std::multimap<Clock::time_point, std::string> due;
    std::mt19937_64 random(disorder.seed);
    std::bernoulli_distribution is_lost(disorder.loss), is_doubled(disorder.duplication);
    std::uniform_int_distribution<Duration::rep> jitter(0, disorder.jitter.count());

    while (!stop.stop_requested()) {
        pollfd readable{.fd = incoming_.get(), .events = POLLIN};
        poll(&readable, 1, due.empty() ? 20 : 1);
        while (const auto packet = capture(incoming_.get()))
            for (int copies = !is_lost(random) + is_doubled(random); copies > 0; copies--)
                due.emplace(Clock::now() + disorder.delay + Duration(jitter(random)), *packet);
        while (!due.empty() && due.begin()->first <= Clock::now()) deliver(due.extract(due.begin()).mapped());
    }
}

void DelayLine::deliver(const std::string &packet) const {
    const auto send_to = [&](const Descriptor &socket, const auto &address) {
        sendto(socket.get(), packet.data(), packet.size(), 0, reinterpret_cast<const sockaddr *>(&address),
               sizeof address);
    };
    if (is_ipv4(packet)) {
        send_to(outgoing_ipv4_, sockaddr_in{.sin_family = AF_INET, .sin_addr = {ipv4_header(packet).daddr}});
    } else {
        send_to(outgoing_ipv6_, sockaddr_in6{.sin6_family = AF_INET6, .sin6_addr = ipv6_header(packet).ip6_dst});
    }
}

} // namespace penstock::lab
