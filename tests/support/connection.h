// One end of a TCP connection that knows every byte it sends and receives.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>

#include "tests/support/message.h"

namespace penstock::lab {

struct ConnectOptions {
    Endpoint source{"", 0};                  // by default the host chooses both
    int protocol = 0;                        // such as IPPROTO_MPTCP
    std::function<void(int socket)> prepare; // called before connecting
};

enum class Ending : std::uint8_t { closed, reset };
std::ostream &operator<<(std::ostream &stream, Ending ending);

// Thrown when the peer ends the connection before a read or a send is complete.
struct ConnectionEnded : std::runtime_error {
    ConnectionEnded(Ending how, const std::string &detail);
    Ending ending;
};

// Every call blocks, and throws if nothing happens for patience(). One thread may send while another reads.
class Connection {
public:
    Connection(const Host &from, const Endpoint &to, const ConnectOptions &options = {});
    explicit Connection(Descriptor connected);

    void send(std::string_view bytes);

    // Starts a new segment at each of these ascending offsets, once the one before it has left.
    void send_in_pieces(std::string_view bytes, const std::vector<std::size_t> &cuts);

    // Reads one response in any framing; a 1xx counts as one. `method` matters only if it is HEAD.
    Response read_response(std::string_view method = "GET");
    Response read_response_head();

    // send(), then read_response().
    Response call(std::string_view request);
    Response get(const std::string &target, const Headers &headers = {});

    // For the app's end. Gives nothing if the client closes between requests.
    std::optional<Request> read_request();
    std::optional<Request> read_request_head();
    void read_body(Request &request);

    std::string read(std::size_t count);
    std::string read_through(std::string_view delimiter);
    std::string read_chunk(); // its data; empty for the last

    // Reads to the end. `ending()` throws if any byte comes first.
    Ending ending();
    std::string read_to_close();

    // True if neither a byte nor the end arrives in that time.
    bool silent_for(Duration time);

    void half_close();
    void close();
    void reset();

    Endpoint local() const;
    Endpoint peer() const;
    int socket() const { return socket_.get(); }

    // Called with all bytes as they arrive.
    std::function<void(std::string_view)> on_received;

    // Called just before close() or reset() gives up the socket.
    std::function<void()> on_closing;

private:
    std::optional<Ending> receive();
    void receive_or_throw();
    std::string read_chunk(std::string &raw);
    void read_framed_body(Message &message);

    Descriptor socket_;
    std::string unread_;
};

// One request on a connection of its own.
Response call(const Host &from, const Endpoint &to, std::string_view request);

void set_option(int socket, int level, int name, int value);
void set_time_limit(int socket, Duration limit); // for each connect, send and read

// Listens on all of the host's addresses, in both families.
Descriptor listen_on(const Host &host, std::uint16_t port, int protocol = 0);

} // namespace penstock::lab
