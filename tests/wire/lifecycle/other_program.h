// Somebody else's BPF program, for Penstock to get along with.
#pragma once

#include <bpf/bpf.h>

#include <array>

#include "daemon/support/system.h"

namespace penstock::lab {

// It is named "other".
inline Descriptor program_returning(bpf_prog_type type, int verdict) {
    const std::array code{bpf_insn{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = verdict},
                          bpf_insn{.code = BPF_JMP | BPF_EXIT}};
    return Descriptor(checked(bpf_prog_load(type, "other", "MIT", code.data(), code.size(), nullptr), "cannot load"));
}

} // namespace penstock::lab
