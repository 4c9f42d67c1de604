// One end of a TCP connection that knows every byte it sends and receives.
#include "tests/support/connection.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <sstream>

#include "tests/support/socket_address.h"

namespace penstock::lab {

namespace {

Endpoint endpoint_of(int socket, decltype(getsockname) ask) {
    SocketAddress address;
    if (ask(socket, address.get(), &address.size) < 0) throw ConnectionEnded(Ending::reset, "before it was used");
    char host[NI_MAXHOST], port[NI_MAXSERV];
    getnameinfo(address.get(), address.size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    const std::string_view text = host, mapped = "::ffff:";
    return {std::string(text.substr(text.starts_with(mapped) ? mapped.size() : 0)),
            static_cast<std::uint16_t>(std::stoi(port))};
}

void bind_to(int socket, const Endpoint &endpoint) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    SocketAddress address(endpoint);
    checked(bind(socket, address.get(), address.size), "cannot bind to " + endpoint.text());
}

void prepare_for_exact_use(int socket) {
    set_time_limit(socket, patience());
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
}

bool means_reset(int error) { return error == ECONNRESET || error == EPIPE; }

std::string excerpt(std::string_view bytes) {
    return std::to_string(bytes.size()) + " bytes unread: " + std::string(bytes.substr(0, 400));
}

bool is_chunked(const Message &message) { return message.header("Transfer-Encoding").ends_with("chunked"); }

} // namespace

std::ostream &operator<<(std::ostream &stream, Ending ending) {
    return stream << (ending == Ending::closed ? "closed" : "reset");
}

ConnectionEnded::ConnectionEnded(Ending how, const std::string &detail)
    : runtime_error(std::string("the connection was ") + (how == Ending::closed ? "closed " : "reset ") + detail),
      ending(how) {}

void set_option(int socket, int level, int name, int value) {
    checked(setsockopt(socket, level, name, &value, sizeof value), "cannot set socket option " + std::to_string(name));
}

void set_time_limit(int socket, Duration limit) {
    const timeval time{.tv_sec = limit / 1s};
    for (const int name : {SO_RCVTIMEO, SO_SNDTIMEO})
        checked(setsockopt(socket, SOL_SOCKET, name, &time, sizeof time), "cannot set a socket's time limit");
}

Descriptor listen_on(const Host &host, std::uint16_t port, int protocol) {
    Descriptor listener = host.socket(AF_INET6, SOCK_STREAM, protocol);
    bind_to(listener.get(), {"::", port});
    checked(listen(listener.get(), SOMAXCONN), "cannot listen");
    return listener;
}

Response call(const Host &from, const Endpoint &to, std::string_view request) {
    return Connection(from, to).call(request);
}

Connection::Connection(const Host &from, const Endpoint &to, const ConnectOptions &options) {
    SocketAddress destination(to);
    const int family = destination.storage.ss_family;
    socket_ = from.socket(family, SOCK_STREAM, options.protocol);
    prepare_for_exact_use(socket());
    if (Endpoint source = options.source; !source.address.empty() || source.port != 0) {
        if (source.address.empty()) source.address = family == AF_INET ? "0.0.0.0" : "::";
        bind_to(socket(), source);
    }
    if (options.prepare) options.prepare(socket());
    const int result = TEMP_FAILURE_RETRY(connect(socket(), destination.get(), destination.size));
    if (result < 0 && errno == EINPROGRESS) errno = ETIMEDOUT;
    checked(result, "cannot connect to " + to.text());
}

Connection::Connection(Descriptor connected) : socket_(std::move(connected)) { prepare_for_exact_use(socket()); }

void Connection::send(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
        if (sent < 0 && means_reset(errno)) throw ConnectionEnded(Ending::reset, "while sending");
        bytes.remove_prefix(checked(sent, "stalled with " + std::to_string(bytes.size()) + " bytes to send"));
    }
}

void Connection::send_in_pieces(std::string_view bytes, const std::vector<std::size_t> &cuts) {
    const auto has_left = [this] {
        int unsent = 0;
        pollfd failure{.fd = socket()};
        return ioctl(socket(), SIOCOUTQNSD, &unsent) < 0 || unsent == 0 || poll(&failure, 1, 0) > 0;
    };
    std::size_t start = 0;
    for (const std::size_t cut : cuts) {
        send(bytes.substr(start, cut - start));
        wait_for("a piece to leave", has_left);
        start = cut;
    }
    send(bytes.substr(start));
}

std::optional<Ending> Connection::receive() {
    char buffer[1 << 16];
    const ssize_t count = TEMP_FAILURE_RETRY(recv(socket(), buffer, sizeof buffer, 0));
    if (count == 0) return Ending::closed;
    if (count < 0 && means_reset(errno)) return Ending::reset;
    if (count < 0) throw std::system_error(errno, std::generic_category(), "stalled with " + excerpt(unread_));
    unread_.append(buffer, count);
    if (on_received) on_received({buffer, static_cast<std::size_t>(count)});
    return std::nullopt;
}

void Connection::receive_or_throw() {
    if (const auto ending = receive()) throw ConnectionEnded(*ending, "with " + excerpt(unread_));
}

std::string Connection::read(std::size_t count) {
    while (unread_.size() < count) receive_or_throw();
    std::string bytes = unread_.substr(0, count);
    unread_.erase(0, count);
    return bytes;
}

std::string Connection::read_through(std::string_view delimiter) {
    while (unread_.find(delimiter) == std::string::npos) receive_or_throw();
    return read(unread_.find(delimiter) + delimiter.size());
}

std::string Connection::read_to_close() {
    std::optional<Ending> ending;
    while (!ending) ending = receive();
    if (ending == Ending::reset) throw ConnectionEnded(Ending::reset, "with " + excerpt(unread_));
    return with_some_date(std::exchange(unread_, {}));
}

Ending Connection::ending() {
    if (const auto ending = unread_.empty() ? receive() : std::nullopt) return *ending;
    throw std::runtime_error("expected the end of the connection, but found " + excerpt(unread_));
}

bool Connection::silent_for(Duration time) {
    pollfd readable{.fd = socket(), .events = POLLIN};
    return unread_.empty() && TEMP_FAILURE_RETRY(poll(&readable, 1, time / 1ms)) == 0;
}

std::string Connection::read_chunk() {
    std::string raw;
    return read_chunk(raw);
}

std::string Connection::read_chunk(std::string &raw) {
    const std::string size_line = read_through("\r\n");
    std::string data = read(std::stoul(size_line, nullptr, 16));
    raw += size_line + data;
    for (std::string line; line != "\r\n"; raw += line) { // only the last chunk has trailers
        line = read_through("\r\n");
        if (!data.empty() && line != "\r\n") throw std::runtime_error("a chunk is longer than it says");
    }
    return data;
}

void Connection::read_framed_body(Message &message) {
    if (is_chunked(message)) {
        for (std::string data; !(data = read_chunk(message.raw)).empty();) message.body += data;
    } else {
        message.body = read(std::max<std::int64_t>(message.number("Content-Length"), 0));
        message.raw += message.body;
    }
}

Response Connection::read_response_head() {
    Response response;
    response.head = read_through("\r\n\r\n");
    response.raw = with_some_date(response.head);
    if (!response.head.starts_with("HTTP/1.")) throw std::runtime_error("not a response: " + excerpt(response.head));
    response.status = std::stoi(response.head.substr(response.head.find(' ')));
    return response;
}

Response Connection::read_response(std::string_view method) {
    Response response = read_response_head();
    if (method == "HEAD" || response.status < 200 || response.status == 204 || response.status == 304) return response;
    if (is_chunked(response) || response.has("Content-Length")) {
        read_framed_body(response);
    } else {
        response.body = read_to_close();
        response.raw += response.body;
    }
    return response;
}

Response Connection::call(std::string_view request) {
    send(request);
    return read_response(request.substr(0, request.find(' ')));
}

Response Connection::get(const std::string &target, const Headers &headers) { return call(lab::get(target, headers)); }

std::optional<Request> Connection::read_request_head() {
    if (unread_.empty()) {
        pollfd readable{.fd = socket(), .events = POLLIN};
        TEMP_FAILURE_RETRY(poll(&readable, 1, -1)); // a client may stay idle for as long as it likes
        if (receive()) return std::nullopt;
    }
    Request request;
    request.raw = request.head = read_through("\r\n\r\n");
    std::istringstream(request.head) >> request.method >> request.target;
    request.peer = peer();
    return request;
}

void Connection::read_body(Request &request) { read_framed_body(request); }

std::optional<Request> Connection::read_request() {
    auto request = read_request_head();
    if (request) read_body(*request);
    return request;
}

void Connection::half_close() { checked(shutdown(socket(), SHUT_WR), "cannot half-close"); }

void Connection::close() {
    if (on_closing) on_closing();
    socket_ = {};
}

void Connection::reset() {
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    checked(setsockopt(socket(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), "cannot reset");
    close();
}

Endpoint Connection::local() const { return endpoint_of(socket(), getsockname); }
Endpoint Connection::peer() const { return endpoint_of(socket(), getpeername); }

} // namespace penstock::lab
