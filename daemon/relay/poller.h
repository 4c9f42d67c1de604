// Edge-triggered epoll for the relay's TCP sockets. Asio's own interface would cost a system call for each wait, and a
// buffer for each socket with a read pending.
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

    // A handler may remove any socket, but must not open one: the new socket could get the descriptor of one just
    // closed, and with it the events that are still to be dispatched.
    void add(int socket, Handler handler);
    void remove(int socket);

private:
    void wait();
    void dispatch();

    asio::posix::stream_descriptor epoll_;
    std::vector<Handler> handlers_; // by descriptor
};

} // namespace penstock
