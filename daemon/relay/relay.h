// Takes held flows from the kernel, and gives each back or splits it.
#pragma once

#include <asio/posix/stream_descriptor.hpp>
#include <asio/steady_timer.hpp>

#include <map>
#include <memory>
#include <vector>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/heartbeat.h"
#include "daemon/datapath/programs.h"
#include "daemon/net/open_connections.h"
#include "daemon/relay/flow_handle.h"
#include "daemon/relay/handover.h"
#include "daemon/relay/held_frames.h"
#include "daemon/relay/observer.h"
#include "daemon/relay/pair_monitor.h"
#include "daemon/relay/relay_context.h"
#include "daemon/relay/split_budget.h"

namespace penstock {

class Session;

// For the relay thread only, once that has started.
class Relay {
public:
    Relay(const Programs &programs, const shared::settings &settings, const LimitClock &clock, ControlProgram &control,
          RelayHeartbeat &heartbeat, Decider &decider, const std::shared_ptr<asio::io_context> &loop);
    ~Relay();

    Handover::Stats stats() const;
    // Has every session let go as soon as it can. Call it again for as long as any is left.
    void drain();
    void reset_all();

private:
    // A flow whose packets wait here.
    struct Hold {
        shared::flow_key key;
        SplitBudget::Client client;
        asio::steady_timer timer;
        std::vector<HeldFrame> frames;
        size_t bytes = 0;
        int attempts = 0;
        int failed_splits = 0;
        std::optional<SplitBudget::Ticket> ticket; // while it is in the queue for a session
        bool is_counted = false;                   // against the budget's number of holds
        bool is_parked = false;                    // the Decider is at work on its head
    };
    using HoldPointer = std::shared_ptr<Hold>;

    struct Relayed {
        std::shared_ptr<Session> session;
        SplitBudget::Client client;
    };

    void await_frames();
    void read_frames();
    void accept(HeldFrame frame);
    bool keep(Hold &hold, HeldFrame frame);
    void wake(const HoldPointer &hold);
    void park(const HoldPointer &hold);
    void attempt(const HoldPointer &hold);
    void attempt_later(const HoldPointer &hold);
    void keep_waiting(const HoldPointer &hold, const FlowHandle &flow);
    void give_up(const HoldPointer &hold, const FlowHandle &flow);
    void split(const HoldPointer &hold, const FlowHandle &flow, const shared::flow_record &record);
    void leave_queue(Hold &hold);
    void schedule_turn();
    void serve_queue();
    void replay(const HoldPointer &hold, const std::optional<FlowHandle> &flow);
    void end_session(const shared::flow_key &key);
    std::vector<std::shared_ptr<Session>> all_sessions() const;
    void tidy();
    void count_lost_copies();
    void check_pair();

    RelayContext context_;
    HeldFrameSocket frames_;
    asio::posix::stream_descriptor frames_ready_;
    asio::steady_timer tidy_timer_, turn_timer_;
    PairMonitor pair_;
    SplitBudget budget_;
    Observer observer_;
    std::map<shared::flow_key, HoldPointer, FlowKeyOrder> holds_;
    std::map<shared::flow_key, Relayed, FlowKeyOrder> sessions_;
    std::vector<FlowHandle> queueing_; // replayed, but more of their packets may be in the socket
    std::string last_failure_;
    uint64_t dropped_frames_ = 0, tidy_count_ = 0;
    bool pair_works_ = false;
};

} // namespace penstock
