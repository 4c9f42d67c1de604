// Tests the relay's veth pair from end to end, and repairs it.
#include "daemon/relay/pair_monitor.h"

#include <linux/if_ether.h>
#include <sys/socket.h>

#include <array>

#include "daemon/relay/relay_network.h"
#include "daemon/support/log.h"
#include "penstock/relay.h"

namespace penstock {
namespace {

// A busy host may lose or delay one probe. After the first two repairs, one is tried each second.
constexpr unsigned misses_before_repair = 2, misses_before_replacement = 5, misses_between_retries = 10;

} // namespace

PairMonitor::PairMonitor(RelayNetwork &network)
    : network_(network), socket_(network.open_packet_socket(SOCK_DGRAM, shared::PROBE_ETHERTYPE)) {}

bool PairMonitor::check() {
    if (probe()) {
        if (repairs_ > 0) log_warning("the relay's veth pair had stopped carrying packets, and has been repaired");
        misses_ = repairs_ = 0;
        failure_.clear();
        return true;
    }
    misses_++;
    if (misses_ == misses_before_repair || misses_ % misses_between_retries == misses_before_replacement) repair();
    return false;
}

// The answer has usually come by the time sendto() returns. A later one counts for the next check.
bool PairMonitor::probe() {
    static std::array<char, ETH_MAX_MTU> zeros;
    const sockaddr_ll address = RelayNetwork::link_address(shared::PROBE_ETHERTYPE);
    sendto(socket_.get(), zeros.data(), zeros.size(), 0, reinterpret_cast<const sockaddr *>(&address), sizeof(address));
    bool is_answered = false;
    while (recv(socket_.get(), nullptr, 0, 0) == 0) is_answered = true;
    return is_answered;
}

// Try to reconfigure the pair before replacing it, because while no pair exists the programs treat the daemon as down.
void PairMonitor::repair() {
    if (repairs_++ == 0) {
        try {
            return network_.configure_pair();
        } catch (const std::system_error &error) {
            log_info(std::string("replacing the relay's veth pair: cannot ") + error.what());
        }
    }
    try {
        network_.replace_pair();
        if (repairs_ > 2) report("even a new veth pair carries no packets; look for a program that alters new devices");
    } catch (const std::system_error &error) {
        report(std::string("cannot ") + error.what());
    }
}

void PairMonitor::report(const std::string &failure) {
    if (std::exchange(failure_, failure) != failure) log_error("the relay is out of service: " + failure);
}

} // namespace penstock
