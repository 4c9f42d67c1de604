// One connection to Redis, on hiredis.
#include "daemon/fleet/redis.h"

#include <hiredis/hiredis.h>
#include <nlohmann/json.hpp>
#include <openssl/sha.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <fmt/format.h>

namespace penstock {
namespace {

using Clock = std::chrono::steady_clock;

RedisReply copy_of(const redisReply &reply) {
    if (reply.type == REDIS_REPLY_ERROR) throw RedisError("Redis answered: " + std::string(reply.str, reply.len));
    RedisReply copy{.number = reply.integer};
    if (reply.str) copy.text.assign(reply.str, reply.len);
    copy.items.reserve(reply.elements);
    for (std::size_t i = 0; i < reply.elements; i++) copy.items.push_back(copy_of(*reply.element[i]));
    return copy;
}

} // namespace

std::string RedisAddress::text() const {
    return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

const RedisReply &RedisReply::operator[](std::size_t index) const {
    if (index >= items.size()) throw RedisError("Redis gave an answer of an unexpected form");
    return items[index];
}

RedisCommand await_entries(const std::string &stream, const std::string &cursor) {
    return {"XREAD", "COUNT", "2000", "BLOCK", std::to_string(stream_wait.count()), "STREAMS", stream, cursor};
}

std::vector<std::vector<std::string>> read_entries(const RedisReply &reply, std::string &cursor) {
    std::vector<std::vector<std::string>> entries;
    if (reply.items.empty()) return entries;
    for (const RedisReply &entry : reply[0][1].items) {
        cursor = entry[0].text;
        std::vector<std::string> &values = entries.emplace_back();
        for (std::size_t i = 1; i < entry[1].items.size(); i += 2) values.push_back(entry[1][i].text);
    }
    return entries;
}

RedisScript::RedisScript(std::string source) : source_(std::move(source)) {
    std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
    SHA1(reinterpret_cast<const unsigned char *>(source_.data()), source_.size(), digest.data());
    sha1_ = fmt::format("{:02x}", fmt::join(digest, ""));
}

RedisCommand RedisScript::command(const std::vector<std::string> &keys, const nlohmann::json &arguments) const {
    RedisCommand command{"EVALSHA", sha1_, std::to_string(keys.size())};
    command.insert(command.end(), keys.begin(), keys.end());
    nlohmann::json::to_msgpack(arguments, command.emplace_back());
    return command;
}

Redis::Redis(const RedisAddress &address) : timeout_(address.timeout), context_(nullptr, redisFree) {
    const timeval limit{.tv_sec = std::chrono::ceil<std::chrono::seconds>(timeout_).count(), .tv_usec = 0};
    context_.reset(redisConnectWithTimeout(address.host.c_str(), address.port, limit));
    if (!context_) throw std::bad_alloc();
    check(context_->err ? REDIS_ERR : REDIS_OK);
    check(redisSetTimeout(context_.get(), limit));

    if (!address.user.empty()) {
        call({"AUTH", address.user, address.password});
    } else if (!address.password.empty()) {
        call({"AUTH", address.password});
    }
    if (address.database) call({"SELECT", std::to_string(address.database)});
}

void Redis::check(int result) const {
    if (result != REDIS_OK) throw RedisError(context_->errstr);
}

int Redis::descriptor() const { return context_->fd; }

RedisReply Redis::call(const RedisCommand &command) {
    send(command);
    return receive();
}

void Redis::send(const RedisCommand &command) {
    std::vector<const char *> words;
    std::vector<std::size_t> lengths;
    for (const std::string &word : command) {
        words.push_back(word.data());
        lengths.push_back(word.size());
    }
    check(redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(), lengths.data()));
    for (int done = 0; !done;) check(redisBufferWrite(context_.get(), &done));
}

RedisReply Redis::receive() {
    std::optional<RedisReply> reply = receive_within(timeout_);
    if (!reply) throw RedisError("no answer within " + std::to_string(timeout_.count()) + " ms");
    return std::move(*reply);
}

std::optional<RedisReply> Redis::receive_within(std::chrono::microseconds time) {
    const Clock::time_point deadline = Clock::now() + time;
    while (true) {
        void *reply = nullptr;
        check(redisGetReplyFromReader(context_.get(), &reply));
        if (reply) {
            const std::unique_ptr<void, void (*)(void *)> owner(reply, freeReplyObject);
            return copy_of(*static_cast<redisReply *>(reply));
        }
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
        pollfd polled{.fd = descriptor(), .events = POLLIN, .revents = 0};
        const int ready = poll(&polled, 1, static_cast<int>(std::max<std::int64_t>(left, 0)));
        if (ready == 0) return std::nullopt;
        if (ready > 0) check(redisBufferRead(context_.get()));
    }
}

bool Redis::has(const RedisScript &script) { return call({"SCRIPT", "EXISTS", script.sha1()})[0].number; }

void Redis::load(const RedisScript &script) { call({"SCRIPT", "LOAD", script.source()}); }

} // namespace penstock
