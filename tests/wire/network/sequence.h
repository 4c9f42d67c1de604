// A connection's sequence numbers, through TCP's repair mode.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "tests/support/connection.h"

namespace penstock::lab {

inline void in_repair_mode(int socket, int queue, const std::function<void()> &job) {
    set_option(socket, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON);
    set_option(socket, IPPROTO_TCP, TCP_REPAIR_QUEUE, queue);
    job();
    set_option(socket, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP);
}

// The number of the next byte in TCP_SEND_QUEUE or TCP_RECV_QUEUE.
inline std::uint32_t next_number(const Connection &connection, int queue) {
    std::uint32_t number = 0;
    socklen_t size = sizeof number;
    in_repair_mode(connection.socket(), queue, [&] {
        checked(getsockopt(connection.socket(), IPPROTO_TCP, TCP_QUEUE_SEQ, &number, &size), "cannot read a number");
    });
    return number;
}

// For a socket that has yet to connect.
inline void set_first_number(int socket, std::uint32_t number) {
    in_repair_mode(socket, TCP_SEND_QUEUE, [&] { set_option(socket, IPPROTO_TCP, TCP_QUEUE_SEQ, number); });
}

} // namespace penstock::lab
