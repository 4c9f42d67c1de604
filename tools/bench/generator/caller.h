// A keep-alive connection with at most one request under way.
#pragma once

#include <optional>

#include "daemon/support/system.h"
#include "tools/bench/generator/generator.h"

namespace penstock::bench {

class Caller {
public:
    explicit Caller(const Target &target);

    void send();

    // Reads once, and gives the status if that completes the response, which must have a Content-Length.
    std::optional<int> receive();

    int socket() const { return socket_.get(); }

private:
    const Target &target_;
    Descriptor socket_;
    std::string received_;
};

} // namespace penstock::bench
