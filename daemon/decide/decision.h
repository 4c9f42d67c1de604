// What is to become of one request.
#pragma once

#include <string>

#include "penstock/verdict.h"

namespace penstock {

struct Decision {
    enum class Action {
        pass,
        reply,           // in the app's place; the connection stays usable
        reply_and_close, // likewise, but it does not
        drop,            // the driver forgets the connection without a word to the client
    };

    Action action = Action::pass;
    std::string reply;
    shared::rate_headers rate_headers{}; // for the app's response; none if its styles are 0
    uint64_t receipt = 0;                // to be settled; 0 for none
    bool holds_slots = false;
};

} // namespace penstock
