// Edge-triggered readiness for the relay's sockets. Asio's own waits cost a system call each, and its reads a buffer
// for each socket.
#pragma once

#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>

#include <functional>
#include <vector>

namespace penstock {

class Poller {
public:
    using Handler = std::function<void(uint32_t events)>;

    explicit Poller(asio::io_context &loop);

    // A handler may forget any socket, but must not open one: it could get the number, and the events, of one just
    // closed.
    void watch(int socket, Handler handler);
    void forget(int socket);

private:
    void wait();
    void dispatch();

    asio::posix::stream_descriptor epoll_;
    std::vector<Handler> handlers_; // by descriptor
};

} // namespace penstock
