// The Prometheus metrics, read from the kernel's counters when they are asked for.
#pragma once

#include <prometheus/collectable.h>

namespace penstock {

class Fleet;
class Identities;
class Kernel;

class Metrics : public prometheus::Collectable {
public:
    Metrics(const Kernel &kernel, const Fleet &fleet, const Identities &identities)
        : kernel_(kernel), fleet_(fleet), identities_(identities) {}

    std::vector<prometheus::MetricFamily> Collect() const override;

private:
    const Kernel &kernel_;
    const Fleet &fleet_;
    const Identities &identities_;
};

} // namespace penstock
