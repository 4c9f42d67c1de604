// Sends hand-made TCP segments from the lab's client.
#include "tests/wire/network/forger.h"

#include <arpa/inet.h>

#include "tests/support/socket_address.h"
#include "tests/wire/network/sequence.h"

namespace penstock::lab {

namespace {

std::string address_bytes(const Endpoint &endpoint) {
    char bytes[sizeof(in6_addr)];
    if (inet_pton(AF_INET, endpoint.address.c_str(), bytes) == 1) return {bytes, sizeof(in_addr)};
    inet_pton(AF_INET6, endpoint.address.c_str(), bytes);
    return {bytes, sizeof bytes};
}

std::uint16_t checksum(const Endpoint &from, const Endpoint &to, const std::string &segment) {
    const std::string summed = address_bytes(from) + address_bytes(to) + segment;
    std::uint32_t sum = IPPROTO_TCP + segment.size();
    for (std::size_t at = 0; at < summed.size(); at++) sum += static_cast<std::uint8_t>(summed[at]) << (at % 2 ? 0 : 8);
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    return htons(~sum);
}

} // namespace

Forger::Forger(const Host &host, const Endpoint &from, const Endpoint &to) : from(from), to(to) {
    SocketAddress source({from.address, 0}), destination({to.address, 0});
    socket_ = host.socket(source.storage.ss_family, SOCK_RAW, IPPROTO_TCP);
    checked(bind(socket(), source.get(), source.size), "cannot bind a raw socket");
    checked(connect(socket(), destination.get(), destination.size), "cannot aim a raw socket");
}

Forger::Forger(const Host &host, const Connection &connection) : Forger(host, connection.local(), connection.peer()) {
    next_sent_ = next_number(connection, TCP_SEND_QUEUE);
    next_received_ = next_number(connection, TCP_RECV_QUEUE);
}

void Forger::send(const Segment &segment) const {
    tcphdr header{};
    header.th_sport = htons(from.port);
    header.th_dport = htons(to.port);
    header.th_seq = htonl(next_sent_ + segment.offset);
    header.th_ack = htonl(next_received_);
    header.th_off = sizeof header / 4;
    header.th_flags = segment.flags;
    header.th_win = htons(500);
    header.th_urp = htons(segment.urgent_at);
    const auto bytes = [&] { return std::string(reinterpret_cast<char *>(&header), sizeof header) + segment.payload; };
    header.th_sum = checksum(from, to, bytes()) ^ segment.has_wrong_checksum;
    const std::string packet = bytes();
    checked(::send(socket(), packet.data(), packet.size(), 0), "cannot send a raw segment");
}

} // namespace penstock::lab
