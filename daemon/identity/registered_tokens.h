// The tokens that the operator has registered, kept in the database by their SHA-256.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/identity/names.h"

namespace penstock {

class Database;

struct Registration {
    Sha256 digest;
    std::string org; // in a change, empty removes the token
};

// A digest on its way into and out of a table.
std::span<const std::byte> as_blob(const Sha256 &digest);
Sha256 as_digest(std::span<const std::byte> blob);

// Thread-safe.
class RegisteredTokens {
public:
    enum class Origin { this_host, fleet };
    using Listener = std::function<void(std::span<const Registration> changes, Origin origin)>;

    explicit RegisteredTokens(Database &database) : database_(database) {}

    // Listeners hear of what really changed, once it is stored, on the thread that called apply(). Add them at the
    // start.
    void listen(Listener listener);

    // One transaction. When it returns, the kernel no longer acts on what was so before. Gives how many changed.
    size_t apply(std::span<const Registration> changes, Origin origin);

    std::optional<std::string> org_of(const Sha256 &digest) const;

    // The next `count` in order of digest, of one organisation or (if `org` is empty) of all.
    std::vector<Registration> page(const std::optional<Sha256> &after, size_t count, const std::string &org = {}) const;

private:
    std::vector<Registration> store(std::span<const Registration> changes);

    Database &database_;
    std::mutex changing_;
    std::vector<Listener> listeners_;
};

} // namespace penstock
