// Counts, in observe mode, the requests that the kernel cannot decide, from copies of the client's packets.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "daemon/decide/peer.h"

namespace penstock {

// Each request is counted once, as enforce mode would have treated it. Single-threaded.
class Observer {
public:
    // The Decider is one. It must not call back into the Observer.
    class Listener {
    public:
        virtual ~Listener() = default;
        virtual Terms terms_for(const Peer &peer) const = 0;
        virtual void observe(std::string_view head_bytes, const Peer &peer) = 0;
        virtual void count_would_reject(const Peer &peer, shared::rejection reason) = 0;
        virtual void count_unmetered(const Peer &peer, shared::unmetered reason) = 0;
    };

    // The room for unfinished heads, and the part of it that one address may take unless it is a trusted proxy's.
    // Each head is reckoned as its bytes and `overhead`.
    static constexpr size_t room = 8 << 20, room_per_address = 256 << 10, overhead = 2 << 10;

    explicit Observer(Listener &listener);
    ~Observer();

    // A request begins at `seq`. `first_bytes` says that the connection does too.
    void begin(const Peer &peer, uint32_t seq, std::string_view bytes, bool first_bytes, uint64_t now_us);
    // A later packet. It is ignored unless the flow has an unfinished head.
    void follow(const shared::flow_key &flow, uint32_t seq, std::string_view bytes, uint64_t now_us);
    // Counts the heads that have taken too long. Call it about once a second.
    void expire(uint64_t now_us);

private:
    struct Request;
    using Requests = std::map<std::string, std::unique_ptr<Request>>; // by the bytes of the flow's key

    void take(Requests::iterator entry, uint32_t seq, std::string_view bytes, uint64_t now_us);
    bool count_if_known(const Request &request);
    bool reserve(Request &request, size_t bytes);
    void give_up(Requests::iterator entry);
    void time_out(Requests::iterator entry);
    void forget(Requests::iterator entry);
    bool note_beginning(const Peer &peer, uint32_t seq);

    Listener &listener_;
    Requests requests_;
    size_t used_ = 0;
    std::map<std::string, size_t> used_by_address_;
    // Where the latest requests began, so that a packet that is sent again begins no second one.
    std::set<std::string> beginnings_;
    std::deque<std::set<std::string>::iterator> beginnings_by_age_;
};

} // namespace penstock
