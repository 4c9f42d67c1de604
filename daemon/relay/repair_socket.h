// A TCP socket made in the middle of a connection with TCP_REPAIR, to play one end toward the other.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "daemon/support/system.h"
#include "penstock/flow.h"

namespace penstock {

class RelayNetwork;

class RepairSocket {
public:
    enum class Facing { client, app };

    // The flow must be quiet. With `will_prime` the socket starts one byte early, and prime() must follow.
    RepairSocket(const RelayNetwork &network, const shared::flow_key &key, const shared::flow_tracking &state,
                 Facing facing, bool will_prime);
    // Closes without a packet.
    ~RepairSocket();

    // Sends a byte that the peer already has, for a round-trip sample. Without one, a first loss costs a second.
    //
    // A held packet may acknowledge that byte at once, however far away the peer is. BBR and CUBIC would remember so
    // short a round trip, and send slowly. So the socket starts with Reno, which ignores it, and changes to the host's
    // congestion control once true samples have replaced it.
    void prime();

    int descriptor() const { return socket_.get(); }
    // From epoll, edge-triggered.
    void note_events(uint32_t events);

    // What has arrived, in `buffer`. Empty if nothing has, or the stream has ended or broken.
    std::string_view receive(std::span<char> buffer);
    // Erases from `bytes` what the socket takes, or all of them if the peer is gone.
    void send(std::string &bytes);
    void end_sending();
    void acknowledge_now();

    // For a FIN that passed before the split.
    void assume_peer_ended() { peer_ended_ = true; }
    void assume_sending_ended() { sending_ended_ = true; }

    // Sequence numbers after the last byte taken from the socket, and given to it.
    uint32_t received() const { return received_; }
    uint32_t sent() const { return sent_; }

    bool may_have_input() const { return readable_ && !peer_ended_; }
    bool peer_ended() const { return peer_ended_; }
    bool sending_ended() const { return sending_ended_; }
    // Reset or timed out, and not after an orderly end.
    bool is_broken() const { return broken_; }
    // Reset or timed out at all.
    bool is_gone() const { return peer_gone_; }
    bool has_timed_out() const { return timed_out_; }
    // Whether the peer has acknowledged everything, or never will.
    bool is_delivered() const;

private:
    void note_error(int error);
    void count_taken(size_t bytes);

    const RelayNetwork &network_;
    Descriptor socket_;
    uint32_t received_, sent_;
    uint64_t bytes_taken_ = 0;
    uint32_t window_; // the widest that the peer is shown, as of the split
    bool readable_ = false, writable_ = true, hung_up_ = false;
    bool peer_ended_ = false, sending_ended_ = false, peer_gone_ = false, broken_ = false, timed_out_ = false;
};

} // namespace penstock
