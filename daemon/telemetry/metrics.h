// The Prometheus metrics, read from the kernel's counters when they are asked for.
#pragma once

#include <chrono>
#include <string>

#include "daemon/datapath/flow_sweeper.h"
#include "daemon/telemetry/health.h"

namespace penstock {

class Fleet;
class Identities;
class Kernel;

// For one thread at a time.
class Metrics {
public:
    Metrics(const Kernel &kernel, const Fleet &fleet, const Identities &identities, HealthCheck health)
        : kernel_(kernel), fleet_(fleet), identities_(identities), health_(std::move(health)) {}

    std::string text();

private:
    const FlowCensus &census();

    const Kernel &kernel_;
    const Fleet &fleet_;
    const Identities &identities_;
    HealthCheck health_;
    FlowCensus census_;
    std::chrono::steady_clock::time_point census_taken_;
};

} // namespace penstock
