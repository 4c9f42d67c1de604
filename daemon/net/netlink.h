// Netlink requests and replies, on libmnl.
#pragma once

#include <linux/netlink.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct mnl_socket;

namespace penstock {

// Built in order: the family's header, then attributes.
class NetlinkRequest {
public:
    // `flags` are those besides NLM_F_REQUEST and NLM_F_ACK, such as NLM_F_DUMP or NLM_F_CREATE.
    template <typename Header>
    NetlinkRequest(uint16_t type, uint16_t flags, const Header &header) : NetlinkRequest(type, flags) {
        put_header(header);
    }

    // A bare structure, such as the ifinfomsg that opens VETH_INFO_PEER.
    template <typename Header>
    NetlinkRequest &put_header(const Header &header) {
        return put_raw(&header, sizeof(header));
    }

    // The value's type gives the attribute's size, so write uint32_t{1} rather than 1.
    template <typename Value>
    NetlinkRequest &put(uint16_t type, const Value &value) {
        return put_bytes(type, &value, sizeof(value));
    }

    NetlinkRequest &put_text(uint16_t type, const std::string &text);
    NetlinkRequest &put_bytes(uint16_t type, const void *bytes, size_t size);
    NetlinkRequest &begin_nest(uint16_t type);
    NetlinkRequest &end_nest();

    nlmsghdr *message() { return reinterpret_cast<nlmsghdr *>(buffer_.data()); }

private:
    NetlinkRequest(uint16_t type, uint16_t flags);
    NetlinkRequest &put_raw(const void *bytes, size_t size);

    std::vector<char> buffer_;
    std::vector<size_t> open_nests_; // offsets into buffer_
};

// Part of a reply. An attribute that is missing is empty, and reads as zeros or "".
class NetlinkData {
public:
    explicit NetlinkData(std::span<const char> bytes = {}) : bytes_(bytes) {}

    explicit operator bool() const { return bytes_.data() != nullptr; }

    template <typename Value>
    Value as() const {
        Value value{};
        std::copy_n(bytes_.data(), std::min(sizeof(value), bytes_.size()), reinterpret_cast<char *>(&value));
        return value;
    }

    std::string text() const;

    // The attributes that follow a family's header.
    template <typename Header>
    NetlinkData after() const {
        return NetlinkData(bytes_.subspan(std::min<size_t>(NLMSG_ALIGN(sizeof(Header)), bytes_.size())));
    }

    // The attribute of this type, when the data is a list of attributes.
    NetlinkData operator[](uint16_t type) const;

private:
    std::span<const char> bytes_;
};

// A socket stays in the network namespace in which it was opened. For one thread at a time.
class Netlink {
public:
    // `bus` is such as NETLINK_ROUTE; `groups` are the notifications to receive, such as RTMGRP_LINK.
    explicit Netlink(int bus, unsigned groups = 0);

    // Gives each reply to `read` and waits for the last. A refusal is a std::system_error that starts with `attempt`.
    void ask(NetlinkRequest &request, const std::string &attempt, const std::function<void(NetlinkData)> &read = {});

    int descriptor() const;

private:
    std::unique_ptr<mnl_socket, int (*)(mnl_socket *)> socket_;
    uint32_t sequence_ = 0;
};

} // namespace penstock
