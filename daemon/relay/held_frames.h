// The packets that the programs have held back, and the way to send them through their hook again.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/support/system.h"
#include "penstock/flow.h"
#include "penstock/relay.h"

namespace penstock {

class RelayNetwork;

struct HeldFrame {
    shared::frame_kind kind;
    shared::flow_key flow;
    uint32_t seq;
    size_t payload_at, payload_length;
    std::string bytes; // behind a virtio header, which keeps the packet's checksum and segmentation state

    std::string_view payload() const { return std::string_view(bytes).substr(payload_at, payload_length); }
};

class HeldFrameSocket {
public:
    explicit HeldFrameSocket(const RelayNetwork &network);

    int descriptor() const { return socket_.get(); }

    // Nothing once the socket is empty.
    std::optional<HeldFrame> receive();
    // A frame that cannot be sent is a lost packet like any other.
    void replay(HeldFrame frame);
    // How many frames have found the socket full, since it was opened.
    uint64_t drops();

private:
    Descriptor socket_;
    uint64_t drops_ = 0;
    std::vector<char> buffer_;
};

} // namespace penstock
