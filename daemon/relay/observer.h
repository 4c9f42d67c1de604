// Counts, in observe mode, the requests that the kernel cannot decide, from copies of the client's packets.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "daemon/relay/filter.h"

namespace penstock {

// Each request is counted once, as enforce mode would have treated it. Single-threaded.
class Observer {
public:
    // Must not call back into the Observer.
    class Listener {
    public:
        virtual ~Listener() = default;
        virtual ConnectionPolicy policy_for(const Peer &peer) const = 0;
        virtual void observe(const Head &head, const Peer &peer) = 0;
        virtual void count_would_reject(const Peer &peer, shared::rejection reason) = 0;
        virtual void count_unmetered(const Peer &peer, shared::unmetered reason) = 0;
    };

    // How much memory unfinished heads may take in all, and for one address unless it is a trusted proxy's. Each head
    // counts as its length plus `overhead`.
    static constexpr size_t memory_max = 8 << 20, memory_per_address = 256 << 10, overhead = 2 << 10;

    explicit Observer(Listener &listener);
    ~Observer();

    // Takes the packet with which a request begins. `first_bytes` says that it is the connection's first data.
    void begin(const Peer &peer, uint32_t seq, std::string_view bytes, bool first_bytes, uint64_t now_us);
    // Takes a later packet, which is ignored unless the flow has an unfinished head.
    void follow(const shared::flow_key &flow, uint32_t seq, std::string_view bytes, uint64_t now_us);
    // Counts the heads that have taken too long. Call it about once a second.
    void expire(uint64_t now_us);

private:
    struct PartialRequest;
    using PartialRequests = std::map<std::string, std::unique_ptr<PartialRequest>>; // by the bytes of the flow's key

    void take(PartialRequests::iterator entry, uint32_t seq, std::string_view bytes, uint64_t now_us);
    bool count_if_complete(const PartialRequest &request);
    bool reserve(PartialRequest &request, size_t bytes);
    void give_up(PartialRequests::iterator entry);
    void time_out(PartialRequests::iterator entry);
    void forget(PartialRequests::iterator entry);
    bool remember_start(const Peer &peer, uint32_t seq);

    Listener &listener_;
    PartialRequests requests_;
    size_t used_ = 0;
    std::map<std::string, size_t> used_by_address_;
    // The flow and sequence number at which each recent request began, so that a retransmission is not counted again.
    std::set<std::string> starts_;
    std::deque<std::set<std::string>::iterator> starts_by_age_;
};

} // namespace penstock
