// How the Poller serves the relay's sockets.
#include "daemon/relay/poller.h"

#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <stdexcept>

#include "daemon/support/system.h"

namespace penstock {
namespace {

// The events are edge-triggered, so one that was skipped would never be reported again. Both handlers throw, so that
// the order in which epoll reports them does not matter.
TEST(Poller, ServesTheOtherSocketsWhenAHandlerThrows) {
    asio::io_context loop;
    Poller poller(loop);
    const Descriptor first(eventfd(1, EFD_CLOEXEC)), second(eventfd(1, EFD_CLOEXEC));
    std::vector<int> served;
    for (const int socket : {first.get(), second.get()}) {
        poller.add(socket, [&served, socket](uint32_t) {
            served.push_back(socket);
            throw std::runtime_error("a handler failed");
        });
    }
    loop.poll();
    EXPECT_EQ(served.size(), 2U);

    served.clear();
    ASSERT_EQ(eventfd_write(second.get(), 1), 0);
    loop.poll();
    EXPECT_EQ(served, std::vector{second.get()});
}

} // namespace
} // namespace penstock
