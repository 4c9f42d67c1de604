// Keeps the programs on the policy's interfaces and ports.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/datapath/control_program.h"
#include "daemon/datapath/maps.h"
#include "daemon/datapath/programs.h"

namespace penstock {

struct Policy;

struct InterfaceStatus {
    std::string name;
    unsigned index = 0;    // 0 while there is no such interface
    bool attached = false; // and first in line, so that no other program can hide a packet
    bool leaving = false;  // no longer in the policy, but still carrying connections that we edited
    bool has_xdp = false;    // the XDP program is on it
};

// Thread-safe. Repairs run on the `attachment` thread. Destroying it leaves the programs attached.
class Attachment {
public:
    explicit Attachment(const Programs &programs, const Maps &maps, shared::settings &settings,
                        ControlProgram &control);
    ~Attachment();

    // Throws if an interface of the policy is missing or unfit, or if another instance limits one of the ports there.
    // Changes nothing. Call it before publishing. An interface that is in force already may be away.
    void check(const Policy &policy) const;

    // Follows the published policy: pins the maps, attaches, takes in the open connections and lets go of what the
    // policy no longer names. Make it the last step of a start: if that first call fails on fresh maps, nothing stays.
    void configure(const Policy &policy);

    std::vector<InterfaceStatus> interfaces() const;
    // One of several interfaces being away does not count against it.
    bool is_attached() const;
    // Whole sentences for `status`: an interface that is away, a program in the way, tables smaller than asked for.
    std::vector<std::string> warnings() const;

private:
    class Implementation;
    std::unique_ptr<Implementation> implementation_;
};

} // namespace penstock
