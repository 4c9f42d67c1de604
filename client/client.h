// A well-behaved client of a rate-limited API, for one token.
#pragma once

#include "client/clock.h"
#include "client/kept_hosts.h"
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
    void wait_for_turn(const std::string &call_name);
    Response send_to_kept_host(const Request &request, const Url &base);
    Response follow_redirects(const Request &request, const Url &base, Url url);

    Options options_;
    Clock &clock_;
    Transport transport_;
    KeptHosts kept_hosts_;
    Pacer pacer_;
};

} // namespace penstock::client
