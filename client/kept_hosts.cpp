// The host that a 307 last named for one token, for each base URL, kept between runs.
#include "client/kept_hosts.h"

#include "client/message.h"

#include <openssl/sha.h>

#include <array>
#include <fstream>
#include <iomanip>
#include <random>
#include <sstream>

namespace penstock::client {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".host";
constexpr std::chrono::days kept_for{30};

std::string sha256_hex(const std::string &text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char *>(text.data()), text.size(), digest.data());
    std::ostringstream hex;
    for (const unsigned byte : digest) hex << std::hex << std::setw(2) << std::setfill('0') << byte;
    return hex.str();
}

// Tokens expire, and each would otherwise leave a file behind for ever.
void remove_old_files(const fs::path &folder) {
    std::error_code ignored;
    const auto oldest = fs::file_time_type::clock::now() - kept_for;
    for (const auto &entry : fs::directory_iterator(folder, ignored)) {
        if (entry.path().extension() == extension && entry.last_write_time(ignored) < oldest)
            fs::remove(entry, ignored);
    }
}

} // namespace

KeptHosts::KeptHosts(fs::path folder, std::string token) : folder_(std::move(folder)), token_(std::move(token)) {}

std::optional<Url> KeptHosts::find(const Url &base) {
    const auto [entry, is_new] = by_base_.try_emplace(base.origin());
    if (is_new && !folder_.empty()) entry->second = load(base);
    return entry->second;
}

void KeptHosts::keep(const Url &base, const Url &host) {
    if (host.origin() == base.origin()) return forget(base);
    by_base_[base.origin()] = host;
    if (!folder_.empty()) save(base, host);
}

void KeptHosts::forget(const Url &base) {
    by_base_[base.origin()].reset();
    std::error_code ignored;
    if (!folder_.empty()) fs::remove(file_for(base), ignored);
}

fs::path KeptHosts::file_for(const Url &base) const {
    return folder_ / sha256_hex(base.origin() + "\n" + token_).append(extension);
}

std::optional<Url> KeptHosts::load(const Url &base) const {
    std::string origin;
    if (!(std::ifstream(file_for(base)) >> origin)) return std::nullopt;
    try {
        return Url(origin);
    } catch (const Error &) {
        return std::nullopt;
    }
}

void KeptHosts::save(const Url &base, const Url &host) const {
    std::error_code ignored;
    // Whoever can write here chooses where tokens are sent.
    if (fs::create_directories(folder_, ignored)) fs::permissions(folder_, fs::perms::owner_all, ignored);
    remove_old_files(folder_);

    // Renamed into place, so that a run in parallel never reads half a host name.
    const fs::path draft = folder_ / std::to_string(std::random_device()()).append(extension);
    if (std::ofstream(draft) << host.origin() << std::endl) fs::rename(draft, file_for(base), ignored);
}

} // namespace penstock::client
