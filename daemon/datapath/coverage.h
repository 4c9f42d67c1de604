// Brings the interfaces and ports that the programs cover into line with a policy. For one thread at a time.
#pragma once

#include <chrono>
#include <map>

#include "daemon/datapath/attachment.h"
#include "daemon/datapath/control_program.h"
#include "daemon/datapath/flows.h"
#include "daemon/datapath/maps.h"
#include "daemon/datapath/programs.h"
#include "daemon/datapath/tc_programs.h"

namespace penstock {

class Coverage {
public:
    explicit Coverage(const Programs &programs, const Maps &maps, shared::settings &settings, ControlProgram &control)
        : programs_(programs), maps_(maps), settings_(settings), control_(control) {}

    void check(const Policy &policy) const;
    void configure(const Policy &policy);

    // A quick look at whether somebody has removed the programs, or got ahead of them.
    bool needs_repair() const;
    // Attaches to interfaces that have come back or have lost the programs, and moves the programs ahead of others.
    void repair();
    // Lets go of the interfaces and ports that left the policy, once no edited connection needs them.
    void release_drained();

    std::vector<InterfaceStatus> interfaces() const;
    std::vector<std::string> warnings() const;

private:
    using Interfaces = std::map<unsigned, Interface>; // by index
    enum class OnFailure : uint8_t { stop, go_on };

    struct Attached {
        Interface interface;
        bool leaving = false;
        bool has_xdp = false;
        int moves = 0; // to the front, since the programs last stayed there for a while
        std::chrono::steady_clock::time_point moved_at;
    };

    TcPrograms programs_on(const Interface &interface) const;
    void check_interface(const Interface &interface, const Ports &ports) const;
    Interfaces named_interfaces() const;
    bool should_move(const Attached &attached) const;
    void take_over();
    bool forget_vanished(); // tells whether there was any
    void cover(const Interfaces &wanted, OnFailure on_failure);
    void attach(const Interface &interface);
    void move_to_front(Attached &attached);
    void note_failure(const Interface &interface, const std::string &reason);
    std::string fault_of(const std::string &name, unsigned index) const;
    void adopt(const Ports &ports);
    void mark_leaving_interfaces();
    void place_xdp();

    const Programs &programs_;
    const Maps &maps_;
    shared::settings &settings_;
    ControlProgram &control_;
    bool configured_ = false;
    std::vector<std::string> names_;
    Ports ports_;
    bool has_penalty_ = false;
    uint32_t max_buckets_ = 0, max_connections_ = 0;
    std::map<unsigned, Attached> attached_;    // by index
    std::map<unsigned, std::string> failures_; // why an interface could not be attached to, by index
};

// Removes an instance's filters and links from every interface. Returns the names of those that had any.
std::vector<std::string> remove_programs(const Pins &pins);

} // namespace penstock
