// One host's buckets and leases in ordinary memory, changed by the same functions and in the same order as in
// bpf/limits/fleet.h.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "daemon/balances/keys.h"
#include "daemon/fleet/lease_messages.h"

namespace penstock {

// The model's time begins with the year 2100, so that Redis, which expires keys by its own clock, expires none.
constexpr std::int64_t model_wall_offset_us = 4102444800LL * SECOND_US;

struct ModelRequest {
    shared::bucket_key key{};
    shared::params params{};
    std::uint32_t cost = 1;
};

class ModelKernel {
public:
    enum class Outcome : std::uint8_t { admitted, refused, parked };

    // `weight` is 0 for a host that can ask, and the number of hosts for one that is alone.
    Outcome decide(const ModelRequest &request, bool has_waited, std::uint32_t weight, std::uint64_t now_us);
    void run_order(shared::lease_order &order, std::uint64_t now_us);

    std::vector<shared::lease_call> take_calls() { return std::exchange(calls_, {}); }
    bool has_calls() const { return !calls_.empty(); }
    std::vector<shared::bucket_key> leased_keys() const;

private:
    struct Estimate {
        shared::params params;
        shared::balance balance;
    };

    void call(const ModelRequest &request, shared::call_reason reason);

    std::unordered_map<shared::bucket_key, Estimate, KeyHash, KeyEqual> estimates_;
    std::unordered_map<shared::bucket_key, shared::lease, KeyHash, KeyEqual> leases_;
    std::vector<shared::lease_call> calls_;
};

// What one host alone would do with the request.
bool admit_alone(shared::balance &balance, const ModelRequest &request, std::uint64_t now_us);

} // namespace penstock
