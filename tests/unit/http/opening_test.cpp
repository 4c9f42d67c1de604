// What the Filter makes of a connection's first bytes: TLS, HTTP/2 and the PROXY protocol.
#include <gtest/gtest.h>

#include "daemon/http/replies.h"
#include "daemon/policy/addresses.h"
#include "tests/unit/http/driver.h"

namespace penstock {
namespace {

using namespace std::string_literals;

const std::string client_hello = "\x16\x03\x01\x02\x00\x01"s;
const std::string preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const std::string proxy_v1 = "PROXY TCP4 192.0.2.7 192.0.2.1 4711 80\r\n";
const std::string proxy_v2 = "\r\n\r\n\0\r\nQUIT\n"s;
const Filter::Start from_proxy{.terms = {.trusted_proxy = true}, .first_bytes = true};

void trickle(Driver &driver, const std::string &bytes) {
    for (char byte : bytes) driver.client_sends({&byte, 1});
}

TEST(Opening, TlsPassesUntouched) {
    Driver driver;
    trickle(driver, client_hello);
    driver.app_sends("server hello");
    EXPECT_EQ(driver.filter.to_app, client_hello);
    EXPECT_EQ(driver.filter.to_client, "server hello");
    EXPECT_EQ(driver.unmetered, std::vector{shared::UNMETERED_TLS});
    EXPECT_EQ(driver.framings_lost, 0);
}

TEST(Opening, Http2IsToldToUseHttp1) {
    Driver driver;
    trickle(driver, preface);
    EXPECT_EQ(driver.filter.to_client, http1_required_frames());
    EXPECT_EQ(driver.filter.to_app, "");
    EXPECT_TRUE(driver.filter.finished_with_client());
}

TEST(Opening, Http2PassesIfThePolicySaysSo) {
    Driver driver({.terms = {.passes_http2 = true}, .first_bytes = true});
    trickle(driver, preface);
    EXPECT_EQ(driver.filter.to_app, preface);
    EXPECT_EQ(driver.filter.opaque(), shared::UNMETERED_HTTP2);
}

TEST(Opening, IsNoWayOutLaterInTheConnection) {
    for (const std::string &bytes : {client_hello, preface, proxy_v1}) {
        Driver driver({.terms = {.trusted_proxy = true, .passes_http2 = true}, .first_bytes = true});
        driver.client_sends(head_of("GET /refused") + bytes);
        EXPECT_EQ(driver.filter.to_client, our_reply + bad_request_reply());
        EXPECT_EQ(driver.filter.to_app, "");
    }
}

TEST(ProxyHeader, NamesTheSourceAndReachesTheApp) {
    const std::string ipv6 = "\x20\x01\x0d\xb8"s + std::string(11, '\0') + "\x07";
    const std::vector<std::pair<std::string, std::string>> cases = {
        {proxy_v1, "192.0.2.7"},
        {"PROXY TCP6 2001:db8::7 2001:db8::1 4711 80\r\n", "2001:db8::7"},
        {"PROXY UNKNOWN\r\n", ""},
        {proxy_v2 + "\x21\x11\x00\x10\xc0\x00\x02\x07"s + std::string(12, '\n'), "192.0.2.7"},
        {proxy_v2 + "\x21\x21\x00\x24"s + ipv6 + std::string(20, '\1'), "2001:db8::7"},
        {proxy_v2 + "\x20\x00\x00\x00"s, ""}};
    for (const auto &[header, source] : cases) {
        Driver driver(from_proxy);
        trickle(driver, header + head_of("POST /"));
        EXPECT_EQ(driver.filter.to_app, header + head_of("POST /"));
        EXPECT_EQ(driver.filter.proxy_source() ? address_text(*driver.filter.proxy_source()) : "", source);
    }
}

TEST(ProxyHeader, MayBeFollowedByTls) {
    Driver driver(from_proxy);
    driver.client_sends(proxy_v1 + client_hello);
    EXPECT_EQ(driver.filter.opaque(), shared::UNMETERED_TLS);
}

TEST(ProxyHeader, IsA400FromAnyoneElse) {
    for (const std::string &header : {proxy_v1, proxy_v2 + "\x20\x00\x00\x00"s}) {
        Driver driver;
        driver.client_sends(header + head_of("GET /"));
        EXPECT_EQ(driver.filter.to_client, bad_request_reply());
        EXPECT_EQ(driver.filter.to_app, "");
    }
}

TEST(ProxyHeader, IsA400IfMalformedOrRepeated) {
    for (const std::string &header :
         {"PROXY TCP4 nobody\r\n"s, "PROXY UNKNOWN\nGET /\r\n"s, "PROXY " + std::string(200, 'a'),
          proxy_v2 + "\x31\x11\x00\x00"s, proxy_v2 + "\x21\x11\x00\x01x"s, proxy_v1 + proxy_v1}) {
        Driver driver(from_proxy);
        driver.client_sends(header);
        EXPECT_EQ(driver.filter.to_client, bad_request_reply()) << header;
    }
}

} // namespace
} // namespace penstock
