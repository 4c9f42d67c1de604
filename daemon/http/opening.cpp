// What can stand at the start of a connection in place of an HTTP/1 request.
#include "daemon/http/opening.h"

#include <cstring>

#include "daemon/http/fields.h"
#include "daemon/policy/addresses.h"

namespace penstock {
namespace {

using namespace std::string_view_literals;
using Kind = Opening::Kind;

constexpr auto tls_handshake = "\x16\x03"sv;
constexpr auto http2_preface = "PRI * HTTP/2.0\r\n"sv;
constexpr auto proxy_v1_signature = "PROXY "sv;
constexpr auto proxy_v2_signature = "\r\n\r\n\0\r\nQUIT\n"sv;

Opening read_proxy_v1(std::string_view bytes) {
    constexpr size_t length_max = 107;
    size_t end = bytes.substr(0, length_max).find("\r\n");
    if (end == std::string_view::npos) return {bytes.size() < length_max ? Kind::undecided : Kind::malformed};

    std::string_view words = bytes.substr(proxy_v1_signature.size(), end - proxy_v1_signature.size());
    // Nothing unread may pass: an app that expects no such header would take a second line for a request.
    if (words.find_first_of("\r\n") != std::string_view::npos) return {Kind::malformed};
    std::string_view family = take_element(words, ' ');
    if (family == "UNKNOWN") return {Kind::proxy_header, end + 2};
    auto source = parse_address(take_element(words, ' '));
    if (!source || (family != "TCP4" && family != "TCP6")) return {Kind::malformed};
    return {Kind::proxy_header, end + 2, source};
}

Opening read_proxy_v2(std::string_view bytes) {
    constexpr size_t fixed_length = 16, ipv4_block = 12, ipv6_block = 36;
    constexpr unsigned local_command = 0x20, proxy_command = 0x21, ipv4_family = 1, ipv6_family = 2;
    if (bytes.size() < fixed_length) return {Kind::undecided};
    auto byte = [&](size_t at) -> unsigned { return static_cast<unsigned char>(bytes[at]); };
    unsigned command = byte(12), family = byte(13) >> 4;
    size_t block = byte(14) << 8 | byte(15);
    if (command != local_command && command != proxy_command) return {Kind::malformed};
    if (bytes.size() < fixed_length + block) return {Kind::undecided};

    Opening opening{Kind::proxy_header, fixed_length + block};
    if (command == local_command || (family != ipv4_family && family != ipv6_family)) return opening;
    if (block < (family == ipv4_family ? ipv4_block : ipv6_block)) return {Kind::malformed};
    shared::address &source = opening.source.emplace();
    std::memcpy(&source, bytes.data() + fixed_length, family == ipv4_family ? sizeof(__be32) : sizeof(source));
    if (family == ipv4_family) shared::set_ipv4(&source, source.words[0]);
    return opening;
}

} // namespace

Opening read_opening(std::string_view bytes, bool may_be_proxy_header) {
    if (bytes.starts_with(tls_handshake)) return {Kind::tls};
    if (bytes.starts_with(http2_preface)) return {Kind::http2};
    if (tls_handshake.starts_with(bytes) || http2_preface.starts_with(bytes)) return {Kind::undecided};
    if (may_be_proxy_header) {
        if (bytes.starts_with(proxy_v1_signature)) return read_proxy_v1(bytes);
        if (bytes.starts_with(proxy_v2_signature)) return read_proxy_v2(bytes);
        if (proxy_v1_signature.starts_with(bytes) || proxy_v2_signature.starts_with(bytes)) return {Kind::undecided};
    }
    return {Kind::http1};
}

} // namespace penstock
