// Inspects any BPF program in the kernel, given its id.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/support/system.h"

namespace penstock {

// A program that has been unloaded since its id was read has no name and no maps.
class LoadedProgram {
public:
    explicit LoadedProgram(uint32_t id);

    const std::string &name() const { return name_; }
    std::string description() const;
    // Whether it is a TC program of any instance or version of Penstock.
    bool is_penstock() const;
    // Empty if the program has no map of that name.
    Descriptor open_map(const std::string &name) const;

private:
    uint32_t id_;
    std::string name_;
    std::vector<uint32_t> map_ids_;
};

} // namespace penstock
