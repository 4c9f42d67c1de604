// A scripted HTTP server inside the test program.
#include "tests/support/app.h"

#include <gtest/gtest.h>
#include <strings.h>
#include <sys/socket.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

namespace penstock::lab {

namespace {

bool asks_to_close(const Request &request) {
    const std::string wish = request.header("Connection");
    const bool is_old = request.head.find(" HTTP/1.0\r\n") != std::string::npos;
    return is_old ? strcasecmp(wish.c_str(), "keep-alive") != 0 : strcasecmp(wish.c_str(), "close") == 0;
}

} // namespace

// Connections go by the order in which they were accepted.
struct App::State {
    Descriptor listener;
    std::thread acceptor;
    std::atomic<bool> stopping = false;

    std::mutex mutex;
    Handler handler;
    Script script;
    bool recording = true;
    std::vector<Request> requests;
    std::map<std::size_t, std::string> received;
    std::map<std::size_t, int> open_sockets;
    std::map<std::size_t, std::thread> threads;
    std::vector<std::size_t> finished_threads;
    std::size_t request_count = 0, accepted = 0;

    template <typename Value>
    Value copy_of(const Value &member) {
        const std::lock_guard lock(mutex);
        return member;
    }

    void accept_all() {
        while (!stopping) {
            Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
            if (!socket) continue;
            const std::lock_guard lock(mutex);
            for (const std::size_t number : std::exchange(finished_threads, {}))
                threads.extract(number).mapped().join();
            open_sockets[accepted] = socket.get();
            threads[accepted] = std::thread(&State::serve, this, accepted, std::move(socket), script);
            accepted++;
        }
    }

    void serve(std::size_t number, Descriptor socket, const Script &own_script) {
        Connection connection(std::move(socket));
        connection.on_received = [this, number](std::string_view bytes) {
            const std::lock_guard lock(mutex);
            if (recording) received[number] += bytes;
        };
        connection.on_closing = [this, number] {
            const std::lock_guard lock(mutex);
            open_sockets.erase(number);
        };
        try {
            own_script ? own_script(connection) : answer_requests(connection);
        } catch (const ConnectionEnded &) { // NOLINT(bugprone-empty-catch): a client may leave at any time
        } catch (const std::exception &error) {
            if (!stopping) ADD_FAILURE() << "in the app: " << error.what();
        }
        connection.close();
        const std::lock_guard lock(mutex);
        finished_threads.push_back(number);
    }

    void answer_requests(Connection &connection) {
        while (const auto request = connection.read_request()) {
            record(*request);
            copy_of(handler)(*request, connection);
            if (connection.socket() < 0 || asks_to_close(*request)) return;
        }
    }

    void record(const Request &request) {
        const std::lock_guard lock(mutex);
        request_count++;
        if (recording) requests.push_back(request);
    }

    void close_connections() {
        const std::lock_guard lock(mutex);
        for (const auto &[number, socket] : open_sockets) shutdown(socket, SHUT_RDWR);
    }

    void stop() {
        stopping = true;
        shutdown(listener.get(), SHUT_RDWR);
        acceptor.join();
        close_connections();
        for (auto &[number, thread] : threads) thread.join();
    }
};

App::App(const Host &host, std::uint16_t port, int protocol) : state_(std::make_unique<State>()) {
    state_->listener = listen_on(host, port, protocol);
    answer(response());
    host.inside([this] { state_->acceptor = std::thread(&State::accept_all, state_.get()); });
}

App::~App() { state_->stop(); }

void App::answer(std::string bytes) {
    on_request([bytes = std::move(bytes)](const Request &, Connection &connection) { connection.send(bytes); });
}

void App::answer(std::function<std::string(const Request &)> compose) {
    on_request([compose = std::move(compose)](const Request &request, Connection &connection) {
        connection.send(compose(request));
    });
}

void App::on_request(Handler handler) {
    // Shared, so that every call sees the same captured state.
    auto shared = std::make_shared<Handler>(std::move(handler));
    const std::lock_guard lock(state_->mutex);
    state_->handler = [shared](const Request &request, Connection &connection) { (*shared)(request, connection); };
}

void App::on_connection(Script script) {
    const std::lock_guard lock(state_->mutex);
    state_->script = std::move(script);
}

void App::stop_recording() {
    const std::lock_guard lock(state_->mutex);
    state_->recording = false;
}

std::string App::received() const {
    std::string all;
    for (const auto &[number, bytes] : state_->copy_of(state_->received)) all += bytes;
    return all;
}

std::vector<Request> App::requests() const { return state_->copy_of(state_->requests); }
std::size_t App::request_count() const { return state_->copy_of(state_->request_count); }
std::size_t App::connections_accepted() const { return state_->copy_of(state_->accepted); }
std::size_t App::connections_open() const { return state_->copy_of(state_->open_sockets).size(); }
void App::close_connections() { state_->close_connections(); }
int App::listener() const { return state_->listener.get(); }

} // namespace penstock::lab
