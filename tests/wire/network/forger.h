// Sends hand-made TCP segments from the lab's client, such as no real TCP would.
#pragma once

#include "tests/support/connection.h"

namespace penstock::lab {

struct Segment {
    std::uint32_t offset = 0; // from the connection's next byte
    std::string payload;
    std::uint8_t flags = 0x18; // PSH and ACK
    std::uint16_t urgent_at = 0;
    bool has_wrong_checksum = false;
};

class Forger {
public:
    Forger(const Host &host, const Endpoint &from, const Endpoint &to);

    // Speaks in the connection's name, from where it now stands.
    Forger(const Host &host, const Connection &connection);

    void send(const Segment &segment) const;

    // The raw socket, for options of the IP layer.
    int socket() const { return socket_.get(); }

    Endpoint from, to;

private:
    Descriptor socket_;
    std::uint32_t next_sent_ = 1, next_received_ = 1;
};

} // namespace penstock::lab
