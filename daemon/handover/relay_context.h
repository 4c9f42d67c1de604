// What the relay thread's parts share.
#pragma once

#include <asio/io_context.hpp>

#include <array>
#include <memory>

#include "daemon/handover/poller.h"
#include "daemon/handover/relay_network.h"

namespace penstock {

class Gate;
class Kernel;

struct RelayContext {
    Kernel &kernel;
    Gate &gate;
    // Shared with the Gate's callbacks, which may post to it after the relay has stopped.
    std::shared_ptr<asio::io_context> loop;
    RelayNetwork network;
    Poller poller{*loop};
    bool draining = false;
    std::array<char, 64 * 1024> read_buffer{};
};

} // namespace penstock
