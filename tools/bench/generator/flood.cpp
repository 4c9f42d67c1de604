// A flood of copies of one packet.
#include <fcntl.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <functional>
#include <iostream>
#include <vector>

#include "daemon/support/system.h"
#include "tools/bench/generator/generator.h"

namespace penstock::bench {
namespace {

constexpr int batch_size = 256;

// `send_batch` returns how many packets it sent.
void flood(std::chrono::seconds duration, const std::function<int()> &send_batch) {
    long packets = 0;
    const Clock::time_point began = Clock::now();
    while (Clock::now() - began < duration) packets += send_batch();
    const auto elapsed = std::chrono::round<std::chrono::microseconds>(Clock::now() - began);
    std::cout << R"({"packets":)" << packets << R"(,"microseconds":)" << elapsed.count() << "}\n";
}

} // namespace

void flood_link(const std::string &interface, const std::string &frame, std::chrono::seconds duration) {
    const Descriptor socket(checked(::socket(AF_PACKET, SOCK_RAW, 0), "cannot make a packet socket"));
    const sockaddr_ll link{.sll_family = AF_PACKET,
                           .sll_ifindex = static_cast<int>(::if_nametoindex(interface.c_str()))};
    if (link.sll_ifindex == 0) throw std::runtime_error("there is no interface called " + interface);
    checked(::bind(socket.get(), reinterpret_cast<const sockaddr *>(&link), sizeof link), "cannot use " + interface);

    iovec bytes{const_cast<char *>(frame.data()), frame.size()};
    std::vector<mmsghdr> batch(batch_size, {.msg_hdr = {.msg_iov = &bytes, .msg_iovlen = 1}});
    flood(duration, [&] { return checked(::sendmmsg(socket.get(), batch.data(), batch.size(), 0), "cannot send"); });
}

void flood_tap(const std::string &interface, const std::string &frame, std::chrono::seconds duration) {
    const Descriptor tap(checked(::open("/dev/net/tun", O_WRONLY | O_NONBLOCK), "cannot open /dev/net/tun"));
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    checked(::ioctl(tap.get(), TUNSETIFF, &request), "cannot use " + interface);

    flood(duration, [&] {
        for (int i = 0; i < batch_size; i++) checked(::write(tap.get(), frame.data(), frame.size()), "cannot send");
        return batch_size;
    });
}

} // namespace penstock::bench
