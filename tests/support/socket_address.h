// An Endpoint as the socket calls take it.
#pragma once

#include <netdb.h>

#include <cstring>

#include "tests/support/host.h"

namespace penstock::lab {

struct SocketAddress {
    SocketAddress() = default;

    explicit SocketAddress(const Endpoint &endpoint) {
        const addrinfo hints{.ai_flags = AI_NUMERICHOST};
        addrinfo *found = nullptr;
        if (getaddrinfo(endpoint.address.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found) != 0)
            throw std::invalid_argument("not an address: " + endpoint.address);
        size = found->ai_addrlen;
        std::memcpy(&storage, found->ai_addr, size);
        freeaddrinfo(found);
    }

    sockaddr *get() { return reinterpret_cast<sockaddr *>(&storage); }

    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
};

} // namespace penstock::lab
