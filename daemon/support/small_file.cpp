// Reads the small files that a policy names.
#include "daemon/support/small_file.h"

#include <fcntl.h>

#include <array>

#include "daemon/support/strings.h"
#include "daemon/support/system.h"
#include "daemon/support/text_decoder.h"

namespace penstock {

std::optional<std::string> read_at_most(const std::filesystem::path &file, int flags, std::size_t size_max,
                                        const std::string &attempt) {
    const Descriptor opened(checked(::open(file.c_str(), flags | O_CLOEXEC), attempt));
    std::string content;
    std::array<char, 16384> block;
    while (const auto count = checked(::read(opened.get(), block.data(), block.size()), attempt)) {
        content.append(block.data(), count);
        if (content.size() > size_max) return std::nullopt;
    }
    return content;
}

std::string read_small_file(const std::filesystem::path &file) {
    const std::string attempt = "cannot read " + abridged(file.string(), 400);
    // A named pipe with no writer must not hang the daemon.
    const auto bytes = read_at_most(file, O_RDONLY | O_NONBLOCK, 1 << 20, attempt);
    if (!bytes) throw std::system_error(EFBIG, std::generic_category(), attempt);
    TextDecoder decoder;
    const std::string text = decoder.decode(*bytes);
    return std::string(without_byte_order_mark(text + decoder.finish()));
}

std::string read_secret(const std::filesystem::path &file) {
    std::string secret(trimmed(read_small_file(file)));
    if (secret.empty()) throw std::runtime_error(file.string() + " is empty; put the secret in it");
    if (secret.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
        throw std::runtime_error(file.string() + " is not one line of text; put only the secret in it");
    }
    return secret;
}

} // namespace penstock
