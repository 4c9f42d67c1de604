// Netlink requests and replies, on libmnl.
#include "daemon/net/netlink.h"

#include <libmnl/libmnl.h>

#include <array>

#include "daemon/support/system.h"

namespace penstock {
namespace {

constexpr size_t reply_size_max = 32 << 10;

int keep_reply(const nlmsghdr *message, void *replies) {
    const std::span payload(static_cast<const char *>(mnl_nlmsg_get_payload(message)),
                            mnl_nlmsg_get_payload_len(message));
    static_cast<std::vector<NetlinkData> *>(replies)->emplace_back(payload);
    return MNL_CB_OK;
}

// NLMSG_DONE and NLMSG_ERROR both start with an error number. libmnl ignores that of NLMSG_DONE, and so would take a
// failed dump for an empty one.
int finish(const nlmsghdr *message, void * /*replies*/) {
    const int error = *static_cast<const int *>(mnl_nlmsg_get_payload(message));
    if (error >= 0) return MNL_CB_STOP;
    errno = -error;
    return MNL_CB_ERROR;
}

} // namespace

NetlinkRequest::NetlinkRequest(uint16_t type, uint16_t flags) : buffer_(MNL_NLMSG_HDRLEN) {
    nlmsghdr *header = mnl_nlmsg_put_header(buffer_.data());
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
}

NetlinkRequest &NetlinkRequest::put_raw(const void *bytes, size_t size) {
    buffer_.resize(buffer_.size() + MNL_ALIGN(size));
    std::memcpy(mnl_nlmsg_put_extra_header(message(), size), bytes, size);
    return *this;
}

NetlinkRequest &NetlinkRequest::put_text(uint16_t type, const std::string &text) {
    return put_bytes(type, text.c_str(), text.size() + 1);
}

NetlinkRequest &NetlinkRequest::put_bytes(uint16_t type, const void *bytes, size_t size) {
    buffer_.resize(buffer_.size() + MNL_ATTR_HDRLEN + MNL_ALIGN(size));
    mnl_attr_put(message(), type, size, bytes);
    return *this;
}

NetlinkRequest &NetlinkRequest::begin_nest(uint16_t type) {
    open_nests_.push_back(buffer_.size());
    buffer_.resize(buffer_.size() + MNL_ATTR_HDRLEN);
    mnl_attr_nest_start(message(), type);
    return *this;
}

NetlinkRequest &NetlinkRequest::end_nest() {
    mnl_attr_nest_end(message(), reinterpret_cast<nlattr *>(&buffer_[open_nests_.back()]));
    open_nests_.pop_back();
    return *this;
}

std::string NetlinkData::text() const { return {bytes_.begin(), std::ranges::find(bytes_, '\0')}; }

NetlinkData NetlinkData::operator[](uint16_t type) const {
    const char *end = bytes_.data() + bytes_.size();
    for (const auto *attribute = reinterpret_cast<const nlattr *>(bytes_.data());
         mnl_attr_ok(attribute, end - reinterpret_cast<const char *>(attribute));
         attribute = mnl_attr_next(attribute)) {
        if (mnl_attr_get_type(attribute) != type) continue;
        return NetlinkData(
            {static_cast<const char *>(mnl_attr_get_payload(attribute)), mnl_attr_get_payload_len(attribute)});
    }
    return NetlinkData();
}

Netlink::Netlink(int bus, unsigned groups) : socket_(mnl_socket_open2(bus, SOCK_CLOEXEC), mnl_socket_close) {
    checked(socket_ ? mnl_socket_bind(socket_.get(), groups, MNL_SOCKET_AUTOPID) : -1, "cannot open a netlink socket");
}

void Netlink::ask(NetlinkRequest &request, const std::string &attempt, const std::function<void(NetlinkData)> &read) {
    nlmsghdr *message = request.message();
    message->nlmsg_seq = ++sequence_;
    checked(mnl_socket_sendto(socket_.get(), message, message->nlmsg_len), attempt);

    std::array<mnl_cb_t, NLMSG_MIN_TYPE> on_control{};
    on_control[NLMSG_ERROR] = on_control[NLMSG_DONE] = finish;
    std::vector<char> buffer(reply_size_max);
    for (int progress = MNL_CB_OK; progress == MNL_CB_OK;) {
        const size_t size = checked(mnl_socket_recvfrom(socket_.get(), buffer.data(), buffer.size()), attempt);
        // The replies are collected first, so that an exception from `read` does not pass through libmnl's C code.
        std::vector<NetlinkData> replies;
        progress = checked(mnl_cb_run2(buffer.data(), size, sequence_, mnl_socket_get_portid(socket_.get()), keep_reply,
                                       &replies, on_control.data(), on_control.size()),
                           attempt);
        if (read) std::ranges::for_each(replies, read);
    }
}

int Netlink::descriptor() const { return mnl_socket_get_fd(socket_.get()); }

} // namespace penstock
