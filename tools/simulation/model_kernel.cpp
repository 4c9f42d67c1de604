// One host's buckets and leases in ordinary memory.
#include "tools/simulation/model_kernel.h"

namespace penstock {

bool admit_alone(shared::balance &balance, const ModelRequest &request, std::uint64_t now_us) {
    const shared::params &params = request.params;
    shared::advance(&balance, &params, now_us);
    if (!shared::affords(&balance, &params, request.cost)) return false;
    const shared::instant instant{now_us, model_wall_offset_us};
    const std::uint64_t window_us =
        shared::kind_has(params.kind, shared::HAS_WINDOW) ? shared::new_window_us(&params, &instant) : 0;
    shared::spend(&balance, &params, request.cost, now_us, window_us);
    return true;
}

ModelKernel::Outcome ModelKernel::decide(const ModelRequest &request, bool has_waited, std::uint32_t weight,
                                         std::uint64_t now_us) {
    const shared::params &params = request.params;
    shared::balance &estimate = estimates_.try_emplace(request.key, Estimate{params, {}}).first->second.balance;
    const auto found = leases_.find(request.key);
    const shared::lease seen = found == leases_.end() ? shared::lease{} : found->second;

    shared::advance(&estimate, &params, now_us);
    const std::uint32_t threshold = shared::lease_threshold(&seen, &params, request.cost, has_waited, weight, now_us);
    if (!shared::affords(&estimate, &params, threshold)) return Outcome::refused;

    shared::lease &lease = leases_[request.key];
    if (shared::lease_covers(&lease, request.cost, has_waited, now_us)) {
        call(request, shared::lease_spend(&lease, request.cost, has_waited));
    } else if (weight) {
        call(request, shared::lease_borrow(&lease, request.cost, weight));
    } else {
        call(request, shared::CALL_NEED);
        return Outcome::parked;
    }
    admit_alone(estimate, {request.key, params, threshold}, now_us);
    return Outcome::admitted;
}

void ModelKernel::call(const ModelRequest &request, shared::call_reason reason) {
    if (reason == shared::CALL_NONE) return;
    calls_.push_back({.key = request.key, .params = request.params, .cost = request.cost, .reason = reason});
}

void ModelKernel::run_order(shared::lease_order &order, std::uint64_t now_us) {
    if (order.step != shared::LEASE_FREE) {
        shared::order_lease(&leases_[order.key], &order, now_us);
        if (shared::order_ends_lease(&order)) leases_.erase(order.key);
    }
    const auto estimate = estimates_.find(order.key);
    if (estimate == estimates_.end()) return;
    order.params = estimate->second.params;
    shared::order_estimate(&estimate->second.balance, &order, now_us);
}

std::vector<shared::bucket_key> ModelKernel::leased_keys() const {
    std::vector<shared::bucket_key> keys;
    keys.reserve(leases_.size());
    for (const auto &[key, lease] : leases_) keys.push_back(key);
    return keys;
}

} // namespace penstock
