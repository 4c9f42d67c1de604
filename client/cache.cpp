// What the client remembers about one token between runs.
#include "client/cache.h"

#include <fstream>
#include <iomanip>
#include <random>
#include <sstream>
#include <utility>

#include <openssl/sha.h>

namespace penstock::client {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".kept";
constexpr std::chrono::days kept_for{30};

} // namespace

Cache::Cache(fs::path folder, std::string token) : folder_(std::move(folder)), token_(std::move(token)) {}

std::string Cache::read(const std::string &topic) {
    const auto [entry, is_new] = values_.try_emplace(topic);
    if (is_new && !folder_.empty()) std::ifstream(file_for(topic)) >> entry->second;
    return entry->second;
}

void Cache::write(const std::string &topic, const std::string &value) {
    values_[topic] = value;
    if (folder_.empty()) return;
    if (!std::exchange(folder_is_prepared_, true)) prepare_folder();

    // Renamed into place, so that a run in parallel never reads half a host's name.
    const fs::path draft = folder_ / std::to_string(std::random_device()()).append(extension);
    std::error_code ignored;
    if (std::ofstream(draft) << value << '\n' << std::flush) fs::rename(draft, file_for(topic), ignored);
}

void Cache::erase(const std::string &topic) {
    values_[topic].clear();
    std::error_code ignored;
    if (!folder_.empty()) fs::remove(file_for(topic), ignored);
}

fs::path Cache::file_for(const std::string &topic) const {
    const std::string key = topic + "\n" + token_;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256(reinterpret_cast<const unsigned char *>(key.data()), key.size(), digest);
    std::ostringstream name;
    for (const unsigned byte : digest) name << std::hex << std::setw(2) << std::setfill('0') << byte;
    return folder_ / name.str().append(extension);
}

void Cache::prepare_folder() {
    std::error_code ignored;
    // Whoever can write here chooses where tokens are sent.
    if (fs::create_directories(folder_, ignored)) fs::permissions(folder_, fs::perms::owner_all, ignored);

    // Tokens expire, and each would otherwise leave its files behind for ever.
    const auto oldest = fs::file_time_type::clock::now() - kept_for;
    for (const auto &entry : fs::directory_iterator(folder_, ignored)) {
        const bool is_ours = entry.path().extension() == extension;
        if (is_ours && entry.last_write_time(ignored) < oldest) fs::remove(entry, ignored);
    }
}

} // namespace penstock::client
