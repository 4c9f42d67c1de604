// A well-behaved client of a rate-limited API, for one token.
#pragma once

#include "client/cache.h"
#include "client/clock.h"
#include "client/message.h"
#include "client/options.h"
#include "client/pacer.h"
#include "client/transport.h"

#include <optional>

namespace penstock::client {

// Not thread-safe. The clock must outlive it.
class Client {
public:
    Client(const Options &options, Clock &clock);

    // Paces, follows 307 and 308, and waits out refusals. Returns the last response whatever its status: a 429 means
    // that the retries ran out, or that the wait was longer than Options::longest_wait. Throws Error if there is none.
    Response call(const Request &request);

private:
    void wait_for_turn(const Request &request, const Url &base);
    void learn_pace(const Request &request, const Url &base, const Response &response);
    std::optional<Url> kept_host(const Url &base);
    Response send_to_kept_host(const Request &request, const Url &base);
    Response follow_redirects(const Request &request, const Url &base, Url url);

    Options options_;
    Clock &clock_;
    Transport transport_;
    Cache cache_;
    Pacer pacer_;
    bool has_called_ = false;
};

} // namespace penstock::client
