// The HTTP side of one split connection: bytes in from either end, bytes out to either end, and no sockets.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/http/decision.h"
#include "daemon/http/head.h"
#include "daemon/http/peer.h"

namespace penstock {

// Passes one request at a time to the app, unchanged, and adds only our headers or our reply. Single-threaded.
//
// After every input, resume() included, the driver looks at aborted(), awaiting(), the two buffers and finished_with_*.
class Filter {
public:
    // Called from inside the Filter's inputs, so it must not call back into the Filter.
    class Listener {
    public:
        virtual ~Listener() = default;
        virtual void status_known(uint32_t status) = 0; // only if may_refund: OPERATION_SETTLE is due
        virtual void response_ended() = 0;              // only if holds_slots: OPERATION_FINISH is due
        virtual void framing_lost() = 0;
        virtual void went_unmetered(shared::unmetered reason) = 0;
    };

    // A request that was allowed, and whose final response head is still to come.
    struct Pending {
        shared::stamp stamp{};
        bool head_only = false;
        bool wants_upgrade = false;
        bool may_refund = false;
        bool holds_slots = false;
    };

    struct Start {
        Peer peer;
        Terms terms;              // from Gate::terms_for
        bool first_bytes = false; // a PROXY header, TLS and the HTTP/2 preface are looked for
        uint64_t body_left = 0;   // of a request that is already decided; these bytes pass by count
        std::optional<Pending> pending;
    };

    Filter(const Start &start, Listener &listener);
    ~Filter();

    // Any amount is accepted at any time; wants_client() and wants_app() are what keep the buffers bounded.
    void from_client(std::string_view bytes);
    void from_app(std::string_view bytes);
    void client_ended();
    void app_ended();
    void head_timed_out();

    // The head that needs a decision, or null. It stays the same until resume(), after which there may be another.
    const Head *awaiting() const;
    void resume(const Decision &decision);

    // The driver sends these and erases what it has sent. It may also take their memory away when they are empty.
    std::string to_client, to_app;

    bool wants_client() const;
    bool wants_app() const;

    // Nothing more will be added to that buffer: shut the direction down once it is empty. The client's bytes should
    // still be fed in, so that it reads our last reply and no reset. Past a bound they abort the connection.
    bool finished_with_app() const;
    bool finished_with_client() const;
    // Reset both ends.
    bool aborted() const;

    // Whether a request head has begun and is unfinished, and a number that tells it from the ones before.
    bool in_head() const;
    uint64_t heads_begun() const;

    // Between exchanges with nothing held back: the kernel could take over once both buffers are delivered.
    bool at_rest() const;
    // Everything now passes untouched. The reason is UNMETERED_NO after an ordinary upgrade.
    std::optional<shared::unmetered> opaque() const;

    // Start's peer, with the source from a PROXY header once that has been read. This is the one to give the Gate.
    const Peer &peer() const;
    const std::optional<shared::address> &proxy_source() const { return peer().proxy_source; }
    // How many requests have been decided.
    uint64_t exchanges() const;
};

} // namespace penstock
