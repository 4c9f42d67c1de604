// A keep-alive connection with at most one request under way.
#include "tools/bench/generator/caller.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cstring>

namespace penstock::bench {

Caller::Caller(const Target &target)
    : target_(target), socket_(checked(::socket(AF_INET, SOCK_STREAM, 0), "cannot make a socket")) {
    const timeval patience{.tv_sec = 30};
    checked(::setsockopt(socket(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "cannot set a time limit");
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(target.port)};
    if (::inet_pton(AF_INET, target.address.c_str(), &address.sin_addr) != 1) {
        throw std::runtime_error(target.address + " is not an IPv4 address");
    }
    checked(::connect(socket(), reinterpret_cast<sockaddr *>(&address), sizeof address), "cannot connect");
}

void Caller::send() {
    checked(::send(socket(), target_.request.data(), target_.request.size(), MSG_NOSIGNAL), "cannot send");
}

std::optional<int> Caller::receive() {
    char buffer[4096];
    const auto size = checked(::recv(socket(), buffer, sizeof buffer, 0), "cannot receive");
    if (size == 0) throw std::runtime_error("the server closed a connection");
    received_.append(buffer, size);

    const std::size_t blank_line = received_.find("\r\n\r\n");
    if (blank_line == std::string::npos) return std::nullopt;
    constexpr const char *length_name = "\ncontent-length:";
    const char *length = ::strcasestr(received_.c_str(), length_name);
    if (!length) throw std::runtime_error("a response has no Content-Length");
    if (received_.size() < blank_line + 4 + std::strtoul(length + std::strlen(length_name), nullptr, 10))
        return std::nullopt;

    const int status = std::stoi(received_.substr(std::strlen("HTTP/1.1 "), 3));
    received_.clear();
    return status;
}

} // namespace penstock::bench
