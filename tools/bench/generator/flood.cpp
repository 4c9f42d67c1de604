// A flood of copies of one packet.
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include <iostream>
#include <vector>

#include "daemon/support/system.h"
#include "tools/bench/generator/generator.h"

namespace penstock::bench {

void run_flood(const std::string &interface, const std::string &frame, std::chrono::seconds duration) {
    constexpr int batch_size = 256;
    const Descriptor socket(checked(::socket(AF_PACKET, SOCK_RAW, 0), "cannot make a packet socket"));
    const sockaddr_ll link{.sll_family = AF_PACKET,
                           .sll_ifindex = static_cast<int>(::if_nametoindex(interface.c_str()))};
    if (link.sll_ifindex == 0) throw std::runtime_error("there is no interface called " + interface);
    checked(::bind(socket.get(), reinterpret_cast<const sockaddr *>(&link), sizeof link), "cannot use " + interface);

    iovec bytes{const_cast<char *>(frame.data()), frame.size()};
    std::vector<mmsghdr> batch(batch_size, {.msg_hdr = {.msg_iov = &bytes, .msg_iovlen = 1}});
    long packets = 0;
    const Clock::time_point began = Clock::now();
    while (Clock::now() - began < duration) {
        packets += checked(::sendmmsg(socket.get(), batch.data(), batch.size(), 0), "cannot send");
    }
    const auto elapsed = std::chrono::round<std::chrono::microseconds>(Clock::now() - began);
    std::cout << R"({"packets":)" << packets << R"(,"microseconds":)" << elapsed.count() << "}\n";
}

} // namespace penstock::bench
