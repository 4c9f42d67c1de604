// The interface through which an instance attaches a program to a TC hook, at ingress or egress.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace penstock {

enum class Direction : uint8_t { ingress, egress };

inline std::string name_of(Direction direction) { return direction == Direction::ingress ? "ingress" : "egress"; }

// There are two kinds: TCX links from Linux 6.6, and filters on a clsact qdisc before that.
class TcHook {
public:
    struct Entry {
        uint32_t program_id = 0; // 0 for a filter that is not a BPF program
        std::string description; // how it is attached, such as "a u32 filter of priority 1"
        bool is_ours = false;
        bool can_be_overtaken = true;
    };

    virtual ~TcHook() = default;

    // Everything that is attached, in the order in which it runs. Empty if the interface has gone.
    virtual std::vector<Entry> list() const = 0;
    // Attaches the program as far ahead as it can go, and then removes the instance's earlier attachment, if any.
    virtual void attach_first(int program) const = 0;
    // Swaps the program of the instance's attachment, without missing a packet.
    virtual void replace(int program) const = 0;
    virtual void remove() const = 0;
};

} // namespace penstock
