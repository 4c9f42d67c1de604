// Serves /metrics where the policy says.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace prometheus {
class Collectable;
class Exposer;
} // namespace prometheus

namespace penstock {

struct Endpoint;

class MetricsServer {
public:
    explicit MetricsServer(std::shared_ptr<prometheus::Collectable> metrics);
    ~MetricsServer();

    // Nothing closes it. If the address cannot be used, throws and goes on listening where it was.
    void listen(const std::optional<Endpoint> &endpoint);

private:
    void open(const std::string &address);

    std::shared_ptr<prometheus::Collectable> metrics_;
    std::string address_;
    std::unique_ptr<prometheus::Exposer> exposer_;
};

} // namespace penstock
