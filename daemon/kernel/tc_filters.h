// An instance's two TC filters on one interface.
#pragma once

#include <cstdint>
#include <string>

#include "daemon/kernel/interfaces.h"

namespace penstock {

// The filters are known by a handle made from the instance's name, so any process can find them again.
class TcFilters {
public:
    TcFilters(const std::string &instance, Interface interface);

    bool are_complete() const { return priority_of_ours(ingress) && priority_of_ours(egress); }
    bool exist() const { return priority_of_ours(ingress) || priority_of_ours(egress); }

    // Throws if the interface's queueing discipline leaves no place for them.
    void check_place() const;

    // Adds each ahead of other programs, or replaces its program without missing a packet.
    void attach(int ingress_program, int egress_program) const;

    // Also removes the clsact queueing discipline, unless another's filter is on it.
    void remove() const;

private:
    enum Direction : uint8_t { ingress, egress };
    struct Filter {
        uint32_t priority, handle;
        bool is_plain_bpf; // for every protocol, like ours; only such filters can share a priority with it
    };

    std::vector<Filter> list(Direction direction) const;
    uint32_t priority_of_ours(Direction direction) const; // 0 if it is not there
    uint32_t first_usable_priority(Direction direction) const;
    void attach(Direction direction, int program) const;

    Interface interface_;
    uint32_t handle_;
};

} // namespace penstock
