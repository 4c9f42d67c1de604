// The HTTP side of one split connection: bytes in from either end, bytes out to either end, and no sockets.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/decide/decision.h"
#include "daemon/decide/peer.h"
#include "daemon/http/body.h"
#include "daemon/http/head.h"
#include "daemon/relay/response.h"

namespace penstock {

class HeadReader;

// How much a client may still send after our last reply.
inline constexpr uint64_t discarded_max = 64 * 1024 * 1024;

// Passes one request at a time to the app, unchanged, and adds only our headers or our reply. Single-threaded.
//
// After every input, resume() included, the driver looks at aborted(), awaiting(), the two buffers and finished_with_*.
class Filter {
public:
    // Called from inside the Filter's inputs, so it must not call back into the Filter.
    class Listener {
    public:
        virtual ~Listener() = default;
        virtual void settle(const shared::settlement &settlement) = 0;
        virtual void framing_lost() = 0;
        virtual void went_unmetered(shared::unmetered reason) = 0;
        // Once for each request that gets no decision, and for a fault in a body that comes after its decision.
        virtual void rejected(shared::rejection reason) = 0;
    };

    // A request that was allowed, and whose final response head is still to come.
    struct Pending {
        shared::rate_headers rate_headers{};
        bool head_only = false;
        bool wants_upgrade = false;
        uint64_t receipt = 0;
        bool holds_slots = false;
    };

    struct Start {
        Peer peer;
        Terms terms;              // from Decider::terms_for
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
    bool finished_with_app() const { return finished_with_app_; }
    bool finished_with_client() const { return finished_with_client_; }
    // Reset both ends.
    bool aborted() const { return stage_ == Stage::aborted; }

    // Whether a request head has begun and is unfinished, and a number that tells it from the ones before. The opening
    // of TLS or HTTP/2 counts as one until the app has answered it.
    bool in_head() const;
    uint64_t heads_begun() const { return exchanges_ + in_head(); }

    // Between exchanges with nothing held back: the kernel could take over once both buffers are delivered.
    bool at_rest() const;
    // Everything now passes untouched. The reason is UNMETERED_NO after an ordinary upgrade.
    std::optional<shared::unmetered> opaque() const { return opaque_; }

    // UNMETERED_TLS or UNMETERED_HTTP2 while the client's opening waits for the app to answer in the same protocol.
    std::optional<shared::unmetered> proposed() const;

    // Start's peer, with the source from a PROXY header once that has been read. This is the one to give the Decider.
    const Peer &peer() const { return peer_; }
    const std::optional<shared::address> &proxy_source() const { return peer().proxy_source; }
    // How many requests have been decided.
    uint64_t exchanges() const { return exchanges_; }

private:
    // What becomes of the client's next bytes.
    enum class Stage {
        opening,
        proposed, // they wait until the app shows that it speaks TLS or HTTP/2
        head,     // they wait while a response is due
        deciding,
        body,
        refused_body,
        closing,
        opaque,
        aborted,
    };

    // Each of these returns how many of `bytes` it used. The rest wait in the backlog.
    size_t take(std::string_view bytes);
    size_t take_some(std::string_view bytes);
    size_t take_opening(std::string_view bytes);
    size_t take_settings(std::string_view bytes);
    size_t take_head(std::string_view bytes);
    size_t take_body(std::string_view bytes);
    size_t take_refused_body(std::string_view bytes);
    size_t take_after_close(std::string_view bytes);
    size_t discard(std::string_view bytes);

    void carry_on();
    void forward(const Head &head, const Decision &decision);
    void begin_body(Body body, Stage stage);
    void propose(shared::unmetered protocol, std::string_view opening);
    void reject(shared::rejection reason);
    void reject_unfinished(shared::rejection reason);
    void reject_proposal(std::string_view answer);
    void count_rejection(shared::rejection reason);
    void end_with(std::string_view reply);
    void stop_requests();
    void become_opaque(shared::unmetered reason);

    size_t take_from_app(std::string_view bytes);
    void hear_answer(std::string_view bytes);
    void follow_response();
    void release_slots();

    std::string_view backlog() const { return std::string_view(backlog_).substr(backlog_taken_); }

    Listener &listener_;
    Peer peer_;
    Terms terms_;
    Stage stage_ = Stage::head;
    std::string backlog_;
    size_t backlog_taken_ = 0;
    std::unique_ptr<HeadReader> head_reader_;
    Body body_;
    std::optional<Response> response_;
    std::optional<shared::unmetered> opaque_;
    std::string answer_; // the app's first bytes, while they are too few to show their protocol
    shared::unmetered proposed_ = shared::UNMETERED_NO;
    uint64_t discarded_ = 0, exchanges_ = 0;
    uint64_t receipt_ = 0;
    bool holds_slots_ = false, has_settled_status_ = false;
    bool has_proxy_header_ = false, settings_due_ = false;
    bool has_rejected_ = false;
    bool app_serves_more_ = true;
    bool framing_lost_ = false;
    bool client_ended_ = false, app_ended_ = false;
    bool finished_with_client_ = false, finished_with_app_ = false;
};

} // namespace penstock
