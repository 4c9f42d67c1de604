// A scripted HTTP server inside the test program, which records what reaches it.
#pragma once

#include <memory>

#include "tests/support/connection.h"

namespace penstock::lab {

// Answers response() to everything until told otherwise. Each connection has a thread, on which scripts run. A
// ConnectionEnded from a script just ends that connection; any other exception fails the test.
class App {
public:
    using Handler = std::function<void(const Request &, Connection &)>;
    using Script = std::function<void(Connection &)>;

    explicit App(const Host &host, std::uint16_t port = APP_PORT, int protocol = 0);
    ~App();

    // Each takes effect from the next request. The connection is closed after a request that asks for that.
    void answer(std::string bytes);
    void answer(std::function<std::string(const Request &)> compose);
    void on_request(Handler handler); // sends what it likes, and may close or reset

    // Takes over new connections from their first byte. They add to received(), but not to requests().
    void on_connection(Script script);

    // Whole requests, each recorded before it is answered.
    std::vector<Request> requests() const;
    std::size_t request_count() const;

    // Every byte read so far, connection after connection in the order they were accepted.
    std::string received() const;

    // Stops recording bytes and requests, for long runs. request_count() goes on.
    void stop_recording();

    // Closes the app's side of every open connection.
    void close_connections();

    std::size_t connections_accepted() const;
    std::size_t connections_open() const;
    int listener() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace penstock::lab
