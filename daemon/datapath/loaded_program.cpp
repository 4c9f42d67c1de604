// Inspects any BPF program in the kernel, given its id.
#include "daemon/datapath/loaded_program.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <array>

#include "daemon/datapath/map.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

constexpr uint32_t maps_max = 128; // twice what the kernel lets a program's code use

// As in bpf/penstock.bpf.c.
constexpr std::array penstock_programs{"wire_ingress", "wire_egress",  "wire_in_new",
                                       "wire_in_old",  "wire_out_new", "wire_out_old"};

} // namespace

LoadedProgram::LoadedProgram(uint32_t id) : id_(id) {
    const int opened = bpf_prog_get_fd_by_id(id);
    if (opened == -ENOENT) return;
    const Descriptor program(checked(opened, "cannot open " + description()));
    map_ids_.resize(maps_max);
    bpf_prog_info info{.nr_map_ids = maps_max, .map_ids = reinterpret_cast<uintptr_t>(map_ids_.data())};
    uint32_t length = sizeof(info);
    checked(bpf_obj_get_info_by_fd(program.get(), &info, &length), "cannot inspect " + description());
    map_ids_.resize(std::min(info.nr_map_ids, maps_max));
    name_ = info.name;
}

std::string LoadedProgram::description() const {
    return "the program " + (name_.empty() ? "" : in_quotes(name_) + " ") + "with id " + std::to_string(id_);
}

bool LoadedProgram::is_penstock() const { return std::ranges::count(penstock_programs, name_); }

Descriptor LoadedProgram::open_map(const std::string &name) const {
    for (const uint32_t id : map_ids_) {
        const int opened = bpf_map_get_fd_by_id(id);
        if (opened == -ENOENT) continue;
        Descriptor map(checked(opened, "cannot open a map of " + description()));
        if (describe_map(map.get()).name == name) return map;
    }
    return {};
}

} // namespace penstock
