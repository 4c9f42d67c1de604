// Initialises a libbpf options structure.
#pragma once

#include <cstring>

namespace penstock {

// libbpf refuses options whose padding is not zero, and an initialiser in braces does not zero padding.
template <typename Options>
Options libbpf_options() {
    Options options;
    std::memset(&options, 0, sizeof(options));
    options.sz = sizeof(options);
    return options;
}

} // namespace penstock
