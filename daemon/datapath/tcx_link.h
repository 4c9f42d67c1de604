// The pinned TCX link that holds an instance's program on one direction of an interface.
#pragma once

#include "daemon/datapath/pins.h"
#include "daemon/datapath/tc_hook.h"
#include "daemon/net/interfaces.h"

namespace penstock {

inline const std::string tcx_pin_prefix = "tcx_";

class TcxLink : public TcHook {
public:
    // False before Linux 6.6. Tests set PENSTOCK_NO_TCX to use clsact filters on a newer kernel too.
    static bool is_available();

    TcxLink(const Pins &pins, Interface interface, Direction direction);

    std::vector<Entry> list() const override;
    void attach_first(int program) const override;
    void replace(int program) const override;
    void remove() const override;

private:
    const Pins &pins_;
    Interface interface_;
    Direction direction_;
    std::string pin_, new_pin_;
};

// The ids of the programs that are attached with TCX, in the order in which they run.
std::vector<uint32_t> list_tcx_programs(unsigned interface_index, Direction direction);

} // namespace penstock
