// The pinned links that hold the XDP program on interfaces.
#include "daemon/kernel/xdp_links.h"

#include <bpf/bpf.h>
#include <linux/if_link.h>

#include "daemon/kernel/libbpf_options.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

const std::string pin_prefix = "xdp_"; // followed by the interface's index

int create_link(const Interface &interface, int program, uint32_t mode) {
    auto options = libbpf_options<bpf_link_create_opts>();
    options.flags = mode;
    return bpf_link_create(program, interface.index, BPF_XDP, &options);
}

// Unpinning alone would leave the program in place for a moment longer.
void remove_link(const Pins &pins, const std::string &pin) {
    if (const Descriptor link = pins.open(pin)) checked(bpf_link_detach(link.get()), "cannot detach the XDP program");
    pins.remove(pin);
}

} // namespace

void attach_xdp(const Pins &pins, const Interface &interface, int program) {
    const std::string pin = pin_prefix + std::to_string(interface.index);
    if (const Descriptor link = pins.open(pin); link && bpf_link_update(link.get(), program, nullptr) == 0) return;
    remove_link(pins, pin); // it outlived an earlier interface with this index

    // In its own XDP mode a veth takes segmentation offload away from its peer, and a bond can bounce all its links.
    const bool avoids_driver = interface.kind == "veth" || interface.kind == "bond";
    int link = avoids_driver ? -EOPNOTSUPP : create_link(interface, program, XDP_FLAGS_DRV_MODE);
    if (link < 0) link = create_link(interface, program, XDP_FLAGS_SKB_MODE);
    if (link == -EBUSY || link == -EEXIST) throw std::runtime_error("another XDP program is attached there");
    pins.add(pin, Descriptor(checked(link, "cannot attach the XDP program")).get());
}

void remove_xdp_except(const Pins &pins, const std::set<unsigned> &kept) {
    for (const std::string &pin : pins.names()) {
        if (!pin.starts_with(pin_prefix)) continue;
        if (!kept.contains(parse_number<unsigned>(pin.substr(pin_prefix.size())).value_or(0))) remove_link(pins, pin);
    }
}

} // namespace penstock
