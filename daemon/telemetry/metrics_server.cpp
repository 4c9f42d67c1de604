// Serves /metrics. The web server that comes with prometheus-cpp has no IPv6 on Debian, and takes seconds to stop.
#include "daemon/telemetry/metrics_server.h"

#include <fmt/core.h>

#include <deque>
#include <thread>

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/read_until.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>

#include "daemon/support/log.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

using asio::ip::tcp;

constexpr std::size_t head_max = 16384;
constexpr std::size_t clients_max = 32;
constexpr std::chrono::seconds accept_retry(1);

std::string response(std::string_view status, const std::string &body, bool head_only = false) {
    return fmt::format("HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                       "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
                       status, body.size(), head_only ? "" : body);
}

std::string answer(std::string_view head, const std::function<std::string()> &render) {
    const std::vector<std::string_view> words = split(head.substr(0, head.find('\r')), " ?");
    const bool head_only = words[0] == "HEAD";
    if (words.size() < 3 || (words[0] != "GET" && !head_only) || words[1] != "/metrics") {
        return response("404 Not Found", "There is only GET /metrics here.\n", head_only);
    }
    try {
        return response("200 OK", render(), head_only);
    } catch (const std::exception &error) {
        log_error(std::string("cannot read the metrics: ") + error.what());
        return response("500 Internal Server Error", "The daemon's log has the cause.\n", head_only);
    }
}

struct Scrape {
    tcp::socket socket;
    std::string bytes; // the request, and then the response
};

} // namespace

class MetricsServer::Listener {
public:
    Listener(const Endpoint &endpoint, const std::function<std::string()> &render)
        : render_(render), acceptor_(loop_, {asio::ip::make_address(endpoint.host), endpoint.port}), retry_(loop_) {
        accept();
        thread_ = std::jthread([this] {
            pthread_setname_np(pthread_self(), "metrics");
            loop_.run();
        });
    }

    ~Listener() { loop_.stop(); }

private:
    void accept() {
        acceptor_.async_accept([this](std::error_code error, tcp::socket socket) {
            if (error) { // such as too many open files
                retry_.expires_after(accept_retry);
                return retry_.async_wait([this](std::error_code) { accept(); });
            }
            drop_oldest_if_full();
            serve(std::make_shared<Scrape>(Scrape{.socket = std::move(socket)}));
            accept();
        });
    }

    // Closes the oldest connection, so that clients that send or read nothing cannot lock others out.
    void drop_oldest_if_full() {
        std::erase_if(scrapes_, [](const auto &scrape) { return scrape.expired(); });
        if (scrapes_.size() < clients_max) return;
        scrapes_.front().lock()->socket = tcp::socket(loop_); // closes it
        scrapes_.pop_front();
    }

    void serve(const std::shared_ptr<Scrape> &scrape) {
        scrapes_.push_back(scrape);
        const auto on_head = [this, scrape](std::error_code error, std::size_t) {
            if (error) return;
            scrape->bytes = answer(scrape->bytes, render_);
            asio::async_write(scrape->socket, asio::buffer(scrape->bytes), [scrape](std::error_code, std::size_t) {});
        };
        asio::async_read_until(scrape->socket, asio::dynamic_buffer(scrape->bytes, head_max), "\r\n\r\n", on_head);
    }

    const std::function<std::string()> &render_;
    asio::io_context loop_;
    tcp::acceptor acceptor_;
    asio::steady_timer retry_;
    std::deque<std::weak_ptr<Scrape>> scrapes_; // the oldest first
    std::jthread thread_;
};

MetricsServer::MetricsServer(std::function<std::string()> render) : render_(std::move(render)) {}

MetricsServer::~MetricsServer() = default;

void MetricsServer::open(const std::optional<Endpoint> &endpoint) {
    listener_.reset(); // first, since the two addresses may overlap
    if (endpoint) listener_ = std::make_unique<Listener>(*endpoint, render_);
}

void MetricsServer::listen(const std::optional<Endpoint> &endpoint) {
    if (endpoint == endpoint_) return;
    try {
        open(endpoint);
    } catch (const std::system_error &error) {
        open(endpoint_);
        throw std::runtime_error(fmt::format("cannot serve metrics on port {} of {}: {}; "
                                             "give [metrics] listen an address of this host and a port that is free",
                                             endpoint->port, endpoint->host, error.code().message()));
    }
    endpoint_ = endpoint;
}

} // namespace penstock
