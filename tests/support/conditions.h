// What a network can do to packets: offloads, small MTUs, loss, delay and reordering.
#pragma once

#include <set>
#include <thread>

#include "tests/support/lab.h"

namespace penstock::lab {

enum class Offloads : std::uint8_t {
    on,       // packets stay large from end to end, and nobody checks a checksum
    verified, // Penstock sees large packets, but the router and the client see segments with real checksums
    off,      // everyone sees segments with real checksums
};

// Offloads can be turned off, but not on again.
void set_offloads(const Lab &lab, Offloads offloads);

// A veth delivers a packet on the CPU that sent it, so a sender that moves between CPUs can overtake itself. This has
// one CPU receive for all of these hosts' present interfaces.
void keep_packets_in_order(const std::set<const Host *> &hosts);

void set_mtu(const Lab &lab, int mtu);

// Makes the router's link to the client narrower than the handshake shows.
void narrow_path(const Lab &lab, int mtu);

// A firewall rule that drops this share of TCP packets.
std::string random_loss(int percent);

// Makes the client and the server resend after 20 ms rather than 200, so that a lossy test ends sooner.
void hasten_retransmission(const Lab &lab);

struct Disorder {
    Duration delay{}, jitter{};
    double loss = 0, duplication = 0;
    std::uint64_t seed = 1;
};

// While it lives, it forwards TCP in the router's place: late, out of order, twice or not at all. Needs Offloads::off.
class DelayLine {
public:
    DelayLine(const Lab &lab, const Disorder &disorder);
    ~DelayLine();

private:
    void forward(const std::stop_token &stop, const Disorder &disorder) const;
    void deliver(const std::string &packet) const;

    const Host &router_;
    Descriptor incoming_, outgoing_ipv4_, outgoing_ipv6_;
    std::jthread thread_;
};

} // namespace penstock::lab
