// Reads buckets as the kernel would at their next request.
#pragma once

#include <functional>
#include <unordered_map>

#include "daemon/balances/keys.h"
#include "daemon/datapath/active_policy.h"
#include "daemon/datapath/maps.h"

namespace penstock {

struct CountedBalance {
    shared::params params; // what the balance is counted in
    shared::balance balance;

    CountedBalance at(__u64 now_us) const;
    bool is_full_at(__u64 now_us) const { return at(now_us).balance.spent == 0; }
};

// A bucket stays counted in the figures that it was last charged with, however they have changed since. A Gauge
// carries it over to those now in force. It serves one pass over the buckets, on one thread, under one generation.
class BucketReader {
public:
    struct LimitInForce {
        const Limit &declared;
        const shared::limit &compiled;
        // The special figures of callers whom a key does not reveal, such as those whose token claims a plan.
        std::unordered_map<__u16, shared::params> hidden_params;
    };

    explicit BucketReader(const Maps &maps, const ActivePolicy &active_policy);

    const Generation &generation() const { return *generation_; }
    const LimitInForce *limit_of(const shared::bucket_key &key) const; // null if it is gone

    // Nothing if the bucket's limit is gone or it has just been evicted. The balance is not advanced.
    std::optional<CountedBalance> read(const shared::bucket_key &key, const shared::bucket &bucket);

    // For a balance whose figures are from other maps, and which is carried over as of `changed_us`.
    CountedBalance carry_over(const shared::bucket_key &key, std::string_view text, CountedBalance saved,
                              __u64 changed_us) const;

    // Whether the bucket is full whoever's it is.
    bool is_surely_full(const shared::bucket_key &key, const shared::bucket &bucket, __u64 now_us);

private:
    const shared::params *organisation_params(const LimitInForce &limit, std::string_view text) const;
    const shared::params *known_params(const LimitInForce &limit, const shared::bucket_key &key, __u16 id) const;
    std::optional<CountedBalance> as_stored(const shared::bucket &bucket);

    const Maps &maps_;
    std::shared_ptr<const Generation> generation_;
    std::unordered_map<__u32, LimitInForce> limits_;
    std::unordered_map<shared::bucket_key, const shared::params *, KeyHash, KeyEqual> by_organisation_;
    std::unordered_map<__u16, std::optional<shared::params>> by_id_;
};

} // namespace penstock
