// Brings the interfaces and ports that the programs cover into line with a policy. For one thread at a time.
#pragma once

#include <map>

#include "daemon/kernel/attachment.h"
#include "daemon/kernel/flows.h"
#include "daemon/kernel/pins.h"

namespace penstock {

class Coverage {
public:
    explicit Coverage(Kernel &kernel) : kernel_(kernel) {}

    void check(const Policy &policy) const;
    void configure(const Policy &policy);

    // Attaches to interfaces that have come back, or whose filters somebody removed.
    void repair();
    // Lets go of the interfaces and ports that left the policy, once no edited connection needs them.
    void release_drained();

    std::vector<InterfaceStatus> interfaces() const;
    std::vector<std::string> warnings() const;

private:
    struct Attached {
        Interface interface;
        bool leaving = false;
        bool sheds = false;
        std::string xdp_failure;
    };

    void take_over();
    void attach_filters(const Interface &interface) const;
    // These two tell whether an interface came or went.
    bool forget_vanished();
    bool cover();
    void adopt(const Ports &ports);
    void mark_leaving_interfaces();
    void place_xdp();

    Kernel &kernel_;
    bool configured_ = false;
    std::vector<std::string> names_;
    Ports ports_;
    bool has_penalty_ = false;
    uint32_t max_buckets_ = 0, max_connections_ = 0;
    std::map<unsigned, Attached> attached_; // by index
};

// Removes an instance's filters and links from every interface. Returns the names of those that had filters.
std::vector<std::string> remove_programs(const std::string &instance, const Pins &pins);

} // namespace penstock
