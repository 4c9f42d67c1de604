// The pinned links that hold the XDP program on interfaces.
#include "daemon/datapath/xdp_links.h"

#include <bpf/bpf.h>
#include <linux/if_link.h>

#include "daemon/datapath/libbpf_options.h"

namespace penstock {
namespace {

const std::string pin_prefix = "xdp_"; // followed by the interface's index

// Why the driver's XDP would cost other traffic something, or nothing if it would not.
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
    const std::string pin = pin_prefix + std::to_string(interface.index);
    if (const Descriptor link = pins.open(pin); link && bpf_link_update(link.get(), program, nullptr) == 0) return;
    pins.remove_link(pin); // it outlived an earlier interface with this index

    if (const std::string harm = harm_of_xdp(interface); !harm.empty()) throw std::runtime_error(harm);
    auto options = libbpf_options<bpf_link_create_opts>();
    options.flags = XDP_FLAGS_DRV_MODE; // the generic mode would turn GRO off for the whole interface
    const int link = bpf_link_create(program, interface.index, BPF_XDP, &options);
    if (link == -EBUSY || link == -EEXIST) throw std::runtime_error("another XDP program is attached there");
    pins.add(pin, Descriptor(checked(link, "the driver does not take the program")).get());
}

void remove_xdp_except(const Pins &pins, const std::set<unsigned> &kept) { pins.remove_links_except(pin_prefix, kept); }

} // namespace penstock
