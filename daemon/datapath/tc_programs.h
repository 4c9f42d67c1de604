// An instance's two TC programs on one interface.
#pragma once

#include <array>
#include <memory>

#include "daemon/datapath/pins.h"
#include "daemon/datapath/tc_hook.h"
#include "daemon/net/interfaces.h"

namespace penstock {

class Programs;

// Uses TCX where the kernel has it, and filters elsewhere. Finds and removes either kind.
class TcPrograms {
public:
    TcPrograms(const Pins &pins, Interface interface);

    bool exist() const;        // in either direction, of either kind
    bool are_complete() const; // in both directions, of the kind that this kernel uses
    // All TCX programs and filters at ingress, whoever attached them.
    std::vector<TcHook::Entry> all_at_ingress() const;

    // Throws if filters are needed and the interface's qdisc cannot hold them.
    void check_qdisc() const;
    // Adds each ahead of other programs, or replaces it where it is without missing a packet.
    void attach(const Programs &programs) const;
    void remove() const;

    // Describes the first program or filter that runs ahead of ours, or is empty. Other instances of Penstock do not
    // count, since they pass on every packet that is not for their own ports.
    std::string obstacle() const;
    bool can_move_forward() const;
    // Moves the programs ahead of others. Every packet is still processed exactly once during the move.
    void move_forward(const Programs &programs) const;

private:
    struct Side {
        Direction direction;
        std::unique_ptr<TcHook> hook, other_kind;
    };

    Interface interface_;
    // Egress is attached first and removed last, so that no request is charged whose response would go unseen.
    std::array<Side, 2> sides_{{{.direction = Direction::egress}, {.direction = Direction::ingress}}};
};

} // namespace penstock
