// The pinned links that hold the XDP program on interfaces.
#include "daemon/datapath/xdp_links.h"

#include <bpf/bpf.h>
#include <linux/if_link.h>

#include "daemon/datapath/libbpf_options.h"

namespace penstock {
namespace {

// Says how XDP in driver mode would harm other traffic on the interface. Empty if it would not.
std::string harm_of_xdp(const Interface &interface) {
    if (interface.kind == "veth") return "it would take segmentation offload away from the veth's peer";
    if (interface.kind == "bond") return "it could take all of the bond's links down for a moment";
    for (const std::string offload : {"rx-gro-hw", "rx-lro"}) {
        if (has_offload(interface, offload)) return "the driver would turn " + offload + " off";
    }
    return "";
}

} // namespace

void attach_xdp(const Pins &pins, const Interface &interface, int program) {
    const std::string pin = xdp_pin_prefix + std::to_string(interface.index);
    if (const Descriptor link = pins.open(pin); link && bpf_link_update(link.get(), program, nullptr) == 0) return;
    pins.remove_link(pin); // any link that is still pinned belongs to an earlier interface with this index

    if (const std::string harm = harm_of_xdp(interface); !harm.empty()) throw std::runtime_error(harm);
    auto options = libbpf_options<bpf_link_create_opts>();
    options.flags = XDP_FLAGS_DRV_MODE; // the generic mode would turn GRO off for the whole interface
    const int link = bpf_link_create(program, interface.index, BPF_XDP, &options);
    if (link == -EBUSY || link == -EEXIST) throw std::runtime_error("another XDP program is attached there");
    pins.add(pin, Descriptor(checked(link, "the driver does not take the program")).get());
}

} // namespace penstock
