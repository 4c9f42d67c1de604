// The pinned TCX link that holds an instance's program on one direction of an interface.
#include "daemon/datapath/tcx_link.h"

#include <bpf/bpf.h>

#include <cstdlib>

#include "daemon/datapath/libbpf_options.h"

namespace penstock {
namespace {

// BPF_TCX_INGRESS, BPF_TCX_EGRESS and BPF_F_BEFORE, which the headers of Linux 6.1 lack.
constexpr int tcx_ingress = 46, tcx_egress = 47;
constexpr uint32_t before_all = 1U << 3;

constexpr uint32_t programs_max = 64; // the kernel's limit for one hook
constexpr unsigned loopback_index = 1;

bpf_attach_type attach_type(Direction direction) {
    return static_cast<bpf_attach_type>(direction == Direction::ingress ? tcx_ingress : tcx_egress);
}

int query(unsigned interface_index, Direction direction, std::vector<uint32_t> &ids) {
    uint32_t count = programs_max;
    ids.resize(count);
    const int result = bpf_prog_query(interface_index, attach_type(direction), 0, nullptr, ids.data(), &count);
    ids.resize(result < 0 ? 0 : count);
    return result;
}

uint32_t program_of(const Descriptor &link) {
    bpf_link_info info{};
    uint32_t length = sizeof(info);
    if (link) checked(bpf_obj_get_info_by_fd(link.get(), &info, &length), "cannot inspect a TCX link");
    return info.prog_id;
}

} // namespace

std::vector<uint32_t> list_tcx_programs(unsigned interface_index, Direction direction) {
    std::vector<uint32_t> ids;
    const int result = query(interface_index, direction, ids);
    // These mean no TCX in this kernel, no such interface, and nothing attached.
    if (result != -EINVAL && result != -ENODEV && result != -ENOENT) checked(result, "cannot list the TCX programs");
    return ids;
}

bool TcxLink::is_available() {
    std::vector<uint32_t> ids;
    static const bool available =
        !std::getenv("PENSTOCK_NO_TCX") && query(loopback_index, Direction::ingress, ids) != -EINVAL;
    return available;
}

TcxLink::TcxLink(const Pins &pins, Interface interface, Direction direction)
    : pins_(pins), interface_(std::move(interface)), direction_(direction),
      pin_(tcx_pin_prefix + name_of(direction) + "_" + std::to_string(interface_.index)),
      new_pin_(tcx_pin_prefix + "new_" + name_of(direction) + "_" + std::to_string(interface_.index)) {}

std::vector<TcHook::Entry> TcxLink::list() const {
    const uint32_t ours = program_of(pins_.open(pin_));
    std::vector<Entry> entries;
    for (const uint32_t id : list_tcx_programs(interface_.index, direction_)) {
        entries.push_back({.program_id = id, .description = "TCX", .is_ours = id == ours});
    }
    return entries;
}

void TcxLink::attach_first(int program) const {
    auto options = libbpf_options<bpf_link_create_opts>();
    options.flags = before_all;
    const Descriptor earlier = pins_.open(pin_);
    pins_.remove_link(new_pin_); // left over if an earlier daemon crashed before the rename below
    const Descriptor link(checked(bpf_link_create(program, interface_.index, attach_type(direction_), &options),
                                  "cannot attach to " + interface_.name));
    // The rename swaps the two pins in one step, so that a link stays attached whenever the daemon crashes.
    pins_.add(new_pin_, link.get());
    std::filesystem::rename(pins_.folder() / new_pin_, pins_.folder() / pin_);
    if (earlier) checked(bpf_link_detach(earlier.get()), "cannot detach from " + interface_.name);
}

void TcxLink::replace(int program) const {
    pins_.remove_link(new_pin_);
    checked(bpf_link_update(pins_.open(pin_).get(), program, nullptr), "cannot attach to " + interface_.name);
}

void TcxLink::remove() const {
    pins_.remove_link(new_pin_);
    pins_.remove_link(pin_);
}

} // namespace penstock
