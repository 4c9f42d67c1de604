// What the relay thread's parts share.
#pragma once

#include <asio/io_context.hpp>

#include <array>
#include <map>
#include <memory>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/heartbeat.h"
#include "daemon/relay/poller.h"
#include "daemon/relay/relay_network.h"

namespace penstock {

class Decider;
class Session;

// When each unfinished head times out, by the limits' clock, which no timer can follow.
using HeadDeadlines = std::multimap<uint64_t, Session *>;

struct RelayContext {
    const shared::settings &settings;
    const LimitClock &clock;
    ControlProgram &control;
    RelayHeartbeat &heartbeat;
    Decider &decider;
    // Shared with the Decider's callbacks, which may post to it after the relay has stopped.
    std::shared_ptr<asio::io_context> loop;
    RelayNetwork network;
    Poller poller{*loop};
    HeadDeadlines head_deadlines{};
    bool draining = false;
    std::array<char, 64 * 1024> read_buffer{};
};

} // namespace penstock
