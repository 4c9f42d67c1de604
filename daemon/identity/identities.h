// Finds out whose a token is, and leaves the answer where the kernel looks for it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/datapath/clock.h"
#include "daemon/datapath/maps.h"
#include "daemon/identity/names.h"
#include "daemon/identity/registered_tokens.h"

namespace penstock {

class Database;
struct Policy;

struct SourceHealth {
    std::string name; // "registered", "jwt" or "introspection"
    bool up = true;
    std::string detail;                  // such as "2 keys"; while it is down, the cause
    std::vector<std::string> warnings{}; // of faults that leave it up
};

std::string outage_warning(const SourceHealth &source);

// What the sources say of a token.
struct TokenReport {
    __u64 fingerprint = 0;
    std::string org, plan; // the plan that the token claims
    std::string source;    // empty if none vouches
    std::string reason;    // why none does, or why an earlier answer still stands
};

// Thread-safe. Lookups run on the `identity` thread.
class Identities {
public:
    using Callback = std::function<void(const shared::identity &)>;

    Identities(const Maps &maps, const shared::settings &settings, const LimitClock &clock, Database &database);
    ~Identities();

    // For the start and each reload. If a file that the policy names cannot be used, throws and changes nothing.
    void configure(const Policy &policy);

    // Never blocks. Calls `done` once: before it returns, or within about two seconds from another thread. By then
    // the kernel knows the token too. The identity always has the fingerprint, and an org only if a source vouches.
    // `client` is the address behind any trusted proxies.
    void resolve(std::string_view token, const shared::address &client, Callback done);

    // From now on no callback comes from another thread, so whatever they refer to may go.
    void stop_calling_back();

    // Like resolve(), but asks the sources afresh and outside any budget, and waits for the result.
    TokenReport investigate(std::string_view token);

    // One for each source that the policy names.
    std::vector<SourceHealth> health() const;

    // Removes expired entries from the kernel's token maps.
    void sweep_cache() const;

    RegisteredTokens &registered();

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

} // namespace penstock
