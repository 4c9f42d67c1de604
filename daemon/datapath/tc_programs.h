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

    bool exist() const;
    bool are_complete() const;
    // Everybody's programs and filters, of both kinds.
    std::vector<TcHook::Entry> all_at_ingress() const;

    // Throws if the interface has no place for them.
    void check_place() const;
    // Adds each ahead of other programs, or replaces it where it is without missing a packet.
    void attach(const Programs &programs) const;
    void remove() const;

    // Says what runs ahead of them, or is empty. Other instances do not count: they hand on all but their own ports.
    std::string obstacle() const;
    bool can_move_forward() const;
    // Every packet meets them exactly once meanwhile.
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
