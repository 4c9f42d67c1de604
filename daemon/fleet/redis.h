// One connection to Redis, on hiredis. One thread at a time may use it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

struct redisContext;

namespace penstock {

struct RedisAddress {
    std::string host;
    std::uint16_t port = 6379;
    std::string user, password; // each may be empty
    unsigned database = 0;
    std::chrono::milliseconds timeout{1000}; // for connecting, and for each answer

    std::string text() const; // host:port
    bool operator==(const RedisAddress &) const = default;
};

// After one of these the connection is of no more use, unless Redis itself gave the error.
struct RedisError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Nil is a reply with nothing in it.
struct RedisReply {
    std::int64_t number = 0;
    std::string text;
    std::vector<RedisReply> items;

    const RedisReply &operator[](std::size_t index) const; // throws RedisError if there is no such item
};

using RedisCommand = std::vector<std::string>;

// Waits up to `stream_wait` for the entries of a stream that come after `cursor`.
constexpr std::chrono::milliseconds stream_wait{5000};
RedisCommand await_entries(const std::string &stream, const std::string &cursor);
// The values of each entry in its reply. Moves `cursor` past them.
std::vector<std::vector<std::string>> read_entries(const RedisReply &reply, std::string &cursor);

class RedisScript {
public:
    explicit RedisScript(std::string source);

    const std::string &source() const { return source_; }
    const std::string &sha1() const { return sha1_; }
    // The script gets `arguments` as MessagePack in ARGV[1]. Its strings may hold any bytes.
    RedisCommand command(const std::vector<std::string> &keys, const nlohmann::json &arguments) const;

private:
    std::string source_, sha1_;
};

class Redis {
public:
    // A host that is a name can block for as long as DNS takes. HostLookup avoids that.
    explicit Redis(const RedisAddress &address);

    RedisReply call(const RedisCommand &command);
    void send(const RedisCommand &command);
    RedisReply receive();
    // Nothing if the reply is not whole in that time. It can still be received later.
    std::optional<RedisReply> receive_within(std::chrono::microseconds time);

    bool has(const RedisScript &script);
    void load(const RedisScript &script);

    int descriptor() const; // for poll()

private:
    void check(int result) const;

    std::chrono::milliseconds timeout_;
    std::unique_ptr<redisContext, void (*)(redisContext *)> context_;
};

} // namespace penstock
