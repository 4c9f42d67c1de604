// Starts one of libbpf's structures of options.
#pragma once

#include <cstring>

namespace penstock {

// libbpf refuses options whose padding is not zero, and an initialiser in braces leaves padding as it finds it.
template <typename Options>
Options libbpf_options() {
    Options options;
    std::memset(&options, 0, sizeof(options));
    options.sz = sizeof(options);
    return options;
}

} // namespace penstock
