// Packets in and packets out, byte for byte, in orders that real TCP is hard to lead into.
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <linux/pkt_cls.h>
#include <netinet/tcp.h>

#include "daemon/datapath/libbpf_options.h"
#include "tests/bpf/programs.h"
#include "tests/support/message.h"

namespace penstock::lab {
namespace {

// Close to wrapping, so that every test crosses zero.
constexpr uint32_t client_first = -20U, app_first = -30U;

enum class From { client, app };

struct Packet {
    From from;
    uint32_t seq, ack; // from the first byte of each stream
    std::string payload{};
    uint8_t flags = TH_ACK | TH_PUSH;
};

std::string big_endian(uint32_t number, int size) {
    number = htonl(number);
    return {reinterpret_cast<const char *>(&number) + 4 - size, static_cast<size_t>(size)};
}

std::string checksum(const std::string &bytes) {
    uint32_t sum = 0;
    for (size_t i = 0; i < bytes.size(); i++) sum += static_cast<uint8_t>(bytes[i]) << (i % 2 ? 0 : 8);
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    return big_endian(~sum, 2);
}

std::string frame_of(const Packet &packet, uint16_t window) {
    const bool is_clients = packet.from == From::client;
    const auto both = [&](const std::string &clients, const std::string &apps) {
        return is_clients ? clients + apps : apps + clients;
    };
    const std::string addresses = both(big_endian(0xc0000201, 4), big_endian(0xc0000202, 4));
    std::string tcp = both(big_endian(40000, 2), big_endian(8080, 2)) +
                      big_endian(packet.seq + (is_clients ? client_first : app_first), 4) +
                      big_endian(packet.ack + (is_clients ? app_first : client_first), 4) +
                      big_endian(0x5000 | packet.flags, 2) + big_endian(window, 2) + big_endian(0, 4) + packet.payload;
    tcp.replace(16, 2, checksum(addresses + big_endian(IPPROTO_TCP, 2) + big_endian(tcp.size(), 2) + tcp));
    std::string ip = big_endian(0x4500, 2) + big_endian(20 + tcp.size(), 2) + big_endian(0x4000, 4) +
                     big_endian(0x40060000, 4) + addresses;
    ip.replace(10, 2, checksum(ip));
    return both(std::string(6, '\x0a'), std::string(6, '\x0c')) + big_endian(0x0800, 2) + ip + tcp;
}

class Packets : public ProgramsTest {
protected:
    static constexpr uint16_t window = 10000, window_less_rate_headers = window - 321;

    Packets() {
        publish("[limits.calls]\nper = \"address\"\ncapacity = 1\nrefill = \"1/s\"\n"
                "[[routes]]\nmatch = [\"/**\"]\nlimits = [\"calls\"]\n");
    }

    // Returns the program's verdict, and leaves what the packet has become in `result`.
    int send(const Packet &packet) {
        const std::string frame = frame_of(packet, window);
        result.resize(2048);
        auto options = libbpf_options<bpf_test_run_opts>();
        options.data_in = frame.data();
        options.data_size_in = frame.size();
        options.data_out = result.data();
        options.data_size_out = result.size();
        const int program = kernel.program_descriptor(packet.from == From::client ? "wire_ingress" : "wire_egress");
        checked(bpf_prog_test_run_opts(program, &options), "run a program");
        result.resize(options.data_size_out);
        return static_cast<int>(options.retval);
    }

    void shake_hands() {
        send({From::client, -1U, 0, "", TH_SYN});
        send({From::app, -1U, 0, "", TH_SYN | TH_ACK});
        send({From::client, 0, 0, "", TH_ACK});
    }

    // Held packets go to the sandbox's loopback device, and no further.
    void pretend_daemon() {
        kernel.settings().relay_ifindex = 1;
        kernel.settings().alive_until_us = UINT64_MAX / 2;
    }

    // Uses up the one token.
    void exchange_once() {
        shake_hands();
        ASSERT_EQ(send({From::client, 0, 0, asked}), TC_ACT_UNSPEC);
        ASSERT_EQ(send({From::app, 0, asked_size, answered}), TC_ACT_UNSPEC);
    }

    const std::string asked = get("/"), answered = response(),
                      delivered = with_rate_headers(answered, rate_headers(1, 0, 1, 1));
    const uint32_t asked_size = asked.size(), answered_size = answered.size(), delivered_size = delivered.size();
    std::string result;
};

TEST_F(Packets, AResponseGrowsByItsStamp) {
    exchange_once();
    EXPECT_EQ(result, frame_of({From::app, 0, asked_size, delivered}, window));
}

TEST_F(Packets, AnAcknowledgementInsideTheStampLeavesTheStatusLineUnacknowledged) {
    exchange_once();
    const uint32_t status_line = answered.find('\n') + 1;
    send({From::client, asked_size, status_line + 10, "", TH_ACK});
    EXPECT_EQ(result, frame_of({From::client, asked_size, status_line - 1, "", TH_ACK}, window_less_rate_headers));
    send({From::client, asked_size, delivered_size, "", TH_ACK});
    EXPECT_EQ(result, frame_of({From::client, asked_size, answered_size, "", TH_ACK}, window_less_rate_headers));
}

TEST_F(Packets, ARefusedRequestBecomesTheSame429EachTime) {
    exchange_once();
    for (const std::string &sent : {asked, asked, asked.substr(0, 9)}) {
        EXPECT_EQ(send({From::client, asked_size, delivered_size, sent}), TC_ACT_REDIRECT);
        EXPECT_EQ(result,
                  frame_of({From::app, delivered_size, 2 * asked_size, refusal(1, rate_headers(1, 0, 1, 1))}, window));
        advance_us(SECOND_US); // a repeat is not decided again, though it would now pass
    }
    EXPECT_EQ(kernel.counters().results[shared::RESULT_REFUSED], 1u);

    send({From::app, answered_size, asked_size, "", TH_ACK});
    EXPECT_EQ(result, frame_of({From::app, delivered_size, asked_size, "", TH_ACK}, window));
}

TEST_F(Packets, AClientHelloThatIsReplacedByARequestGetsNoAnswer) {
    shake_hands();
    const std::string hello = std::string("\x16\x03\x01\x00\x40\x01", 6) + std::string(63, 'h');
    EXPECT_EQ(send({From::client, 0, 0, hello}), TC_ACT_UNSPEC);
    EXPECT_EQ(result, frame_of({From::client, 0, 0, hello}, window));
    send({From::client, 0, 0, asked});
    EXPECT_EQ(send({From::app, 0, asked_size, answered}), TC_ACT_SHOT);
    EXPECT_EQ(kernel.counters().rejected[shared::REJECTED_NOT_TLS], 1u);
    EXPECT_EQ(kernel.counters().flows_closed, 1u);
}

TEST_F(Packets, ASecondSynDoesNotMakeAConnectionUnlimited) {
    send({From::client, -1U, 0, "", TH_SYN});
    send({From::client, 5000, 0, "", TH_SYN});
    send({From::app, -1U, 0, "", TH_SYN | TH_ACK});
    EXPECT_EQ(send({From::client, 0, 0, asked}), TC_ACT_SHOT);
}

TEST_F(Packets, ASegmentThatJoinsAPassedRequestToAHeldOneIsCutBetweenThem) {
    pretend_daemon();
    shake_hands();
    send({From::client, 0, 0, asked});
    EXPECT_EQ(send({From::client, 0, 0, asked + asked}), TC_ACT_REDIRECT);
    EXPECT_EQ(result, frame_of({From::client, 0, 0, asked}, window));
}

TEST_F(Packets, ASegmentThatJoinsAnInterimResponseToAHeldOneIsCutBetweenThem) {
    pretend_daemon();
    shake_hands();
    send({From::client, 0, 0, asked});
    const std::string hint = response_head(103);
    send({From::app, 0, asked_size, hint});
    EXPECT_EQ(send({From::app, 0, asked_size, hint + delivered}), TC_ACT_REDIRECT);
    EXPECT_EQ(result, frame_of({From::app, 0, asked_size, hint}, window));
}

TEST_F(Packets, AFlowIsGoneOnceBothFinsAreAcknowledged) {
    exchange_once();
    send({From::app, answered_size, asked_size, "", TH_FIN | TH_ACK});
    send({From::client, asked_size, delivered_size + 1, "", TH_FIN | TH_ACK});
    EXPECT_EQ(kernel.counters().flows_closed, 0u);
    send({From::app, answered_size + 1, asked_size + 1, "", TH_ACK});
    EXPECT_EQ(result, frame_of({From::app, delivered_size + 1, asked_size + 1, "", TH_ACK}, window));
    EXPECT_EQ(kernel.counters().flows_closed, 1u);
}

} // namespace
} // namespace penstock::lab
