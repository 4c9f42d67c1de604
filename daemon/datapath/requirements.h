// What the host must offer. Each check throws one line that names the cause and the remedy.
#pragma once

#include <stdexcept>
#include <string_view>

namespace penstock {

struct MissingPrivileges : std::runtime_error {
    MissingPrivileges();
};

void require_privileges();
void require_supported_kernel(std::string_view release); // as `uname -r` prints it
void require_bpf_file_system();

// All three.
void require_fit_host();

} // namespace penstock
