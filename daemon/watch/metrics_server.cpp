// Serves /metrics where the policy says.
#include "daemon/watch/metrics_server.h"

#include <fmt/core.h>
#include <prometheus/exposer.h>

#include "daemon/policy/policy.h"

namespace penstock {
namespace {

std::string address_of(const Endpoint &endpoint) {
    const bool is_ipv6 = endpoint.host.find(':') != std::string::npos;
    return fmt::format("{}:{}", is_ipv6 ? "[" + endpoint.host + "]" : endpoint.host, endpoint.port);
}

} // namespace

MetricsServer::MetricsServer(std::shared_ptr<prometheus::Collectable> metrics) : metrics_(std::move(metrics)) {}

MetricsServer::~MetricsServer() = default;

void MetricsServer::open(const std::string &address) {
    exposer_.reset(); // first, since the two addresses may overlap
    if (address.empty()) return;
    // A client that says nothing holds a thread, but only briefly.
    exposer_ = std::make_unique<prometheus::Exposer>(
        std::vector<std::string>{"listening_ports", address, "num_threads", "4", "request_timeout_ms", "3000"});
    exposer_->RegisterCollectable(metrics_);
}

void MetricsServer::listen(const std::optional<Endpoint> &endpoint) {
    const std::string address = endpoint ? address_of(*endpoint) : "";
    if (address == address_) return;
    try {
        open(address);
    } catch (const std::runtime_error &) {
        open(address_);
        throw std::runtime_error("cannot serve metrics on " + address +
                                 "; give [metrics] listen an address of this host and a port that is free");
    }
    address_ = address;
}

} // namespace penstock
