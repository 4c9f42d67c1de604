// Serves /metrics on the address that the policy gives.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "daemon/policy/policy.h"

namespace penstock {

// For one thread at a time.
class MetricsServer {
public:
    // `render` gives the page. It runs on the `metrics` thread, which exists only while the server listens.
    explicit MetricsServer(std::function<std::string()> render);
    ~MetricsServer();

    // With no endpoint it stops listening. If the address cannot be used, throws and goes on listening where it was.
    void listen(const std::optional<Endpoint> &endpoint);

private:
    class Listener;

    void open(const std::optional<Endpoint> &endpoint);

    std::function<std::string()> render_;
    std::optional<Endpoint> endpoint_;
    std::unique_ptr<Listener> listener_;
};

} // namespace penstock
