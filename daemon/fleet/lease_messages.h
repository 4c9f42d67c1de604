// What a host and Redis say to each other about one bucket or quota: lease requests, grants and notices.
#pragma once

#include <cstdint>

#include "penstock/lease.h"

namespace penstock {

// Parts of a token are counted in these. Twice the largest capacity is then still exact as a Lua number.
constexpr std::uint64_t millionths = 1000000;

// How long a host may spend a lease. Redis remembers it for longer, so that what comes back late is credited.
constexpr std::uint64_t lease_life_us = SECOND_US;

// Asks for tokens for one key, and reports what has become of the last ones. Amounts are in whole tokens, unless a
// name says otherwise.
struct LeaseRequest {
    shared::bucket_key key{};
    shared::params params{};
    bool imposes_params = false;     // the kernel has just used them, so they replace those in Redis
    std::uint64_t params_age_us = 0; // since the operator last changed the limit
    bool refills = false;            // for `penstock reset`

    std::uint64_t need = 0;       // for HTTP requests that are waiting
    std::uint64_t least_cost = 0; // the cost of the cheapest of those
    std::uint64_t want = 0;       // how many spare tokens the host would like to have

    std::uint64_t kept = 0;     // spare tokens that it still has
    std::uint64_t returned = 0; // spare tokens that it gives up
    std::uint64_t refunded = 0; // tokens that were counted as spent, and were not
    std::uint64_t debt = 0;     // tokens spent on credit

    std::uint64_t restored_millionths = 0; // what it knows to have been spent before Redis lost its memory
    std::uint64_t window_left_us = 0;      // of the quota's window that all this belongs to
};

// Redis's answer to a LeaseRequest.
struct Grant {
    std::uint64_t reserved = 0, spare = 0; // tokens for the waiting requests, and tokens ahead of need
    // Counts this host's whole lease as spent. Other hosts' spare tokens count only if the balance is exhausted.
    std::uint64_t spent_millionths = 0;
    std::uint64_t window_left_us = 0;
    bool is_exhausted = false;
};

// What Redis tells every host.
struct Notice {
    enum class Kind : std::uint8_t {
        freed = 1,    // `tokens` have come back
        recalled = 2, // another host needs the spare tokens
        refilled = 3,
        joined = 4, // has no key
    };

    Kind kind{};
    shared::bucket_key key{};
    std::uint64_t tokens = 0;
};

inline std::uint64_t to_millionths(std::uint64_t units, const shared::params &params) {
    return static_cast<std::uint64_t>(static_cast<__uint128_t>(units) * millionths / params.token_units);
}

// Rounds up, so that an estimate never affords what the true balance does not.
inline std::uint64_t to_units(std::uint64_t parts, const shared::params &params) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(parts) * params.token_units + millionths - 1) /
                                      millionths);
}

} // namespace penstock
