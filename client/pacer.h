// Spaces calls so that a long job leaves half of each bucket for the organisation's other callers.
#pragma once

#include "client/clock.h"
#include "client/message.h"

#include <deque>
#include <map>
#include <string>

namespace penstock::client {

// A client cannot know which limit will apply to a call. The pacer expects the X-RateLimit-Policy of the most similar
// recent call, and keeps one pace for each policy. A call is named "METHOD /path".
class Pacer {
public:
    // The earliest time at which `call` should be made; perhaps long past.
    Instant turn_of(const std::string &call) const;
    void learn(const std::string &call, const Response &response, Instant now);

private:
    struct Call {
        std::string name;
        std::string policy; // empty if the call was not limited
    };

    std::deque<Call> recent_; // newest first
    std::map<std::string, Instant> turns_;
};

} // namespace penstock::client
