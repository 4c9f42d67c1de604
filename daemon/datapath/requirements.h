// Checks that the host can run Penstock. Each error names the cause and the remedy.
#pragma once

#include <stdexcept>
#include <string_view>

namespace penstock {

struct MissingPrivileges : std::runtime_error {
    MissingPrivileges();
};

void require_supported_kernel(std::string_view release); // as `uname -r` prints it

// Checks the process's capabilities, the kernel's version and the BPF file system.
void require_supported_host();

} // namespace penstock
