// Plain structures as the byte strings that Redis keeps, without the zeros that end them.
#pragma once

#include <string>
#include <string_view>

namespace penstock {

template <typename Plain>
std::string to_bytes(const Plain &value) {
    const std::string_view bytes(reinterpret_cast<const char *>(&value), sizeof value);
    return std::string(bytes.substr(0, bytes.find_last_not_of('\0') + 1));
}

template <typename Plain>
Plain from_bytes(std::string_view bytes) {
    Plain value{};
    bytes.copy(reinterpret_cast<char *>(&value), sizeof value);
    return value;
}

} // namespace penstock
