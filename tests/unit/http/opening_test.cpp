// What the Filter makes of a connection's first bytes: TLS, HTTP/2 and the PROXY protocol.
#include <gtest/gtest.h>

#include "daemon/policy/addresses.h"
#include "tests/unit/http/driver.h"

namespace penstock {
namespace {

using namespace std::string_literals;

const std::string client_hello = tls_record(hello_message()), server_hello = "\x16\x03\x03 and so on";
const std::string preface = http2_preface, settings = "\0\0\6\4\0\0\0\0\0"s + "\0\3\0\0\0\x64"s;
const std::string proxy_v1 = "PROXY TCP4 192.0.2.7 192.0.2.1 4711 80\r\n";
const std::string proxy_v2 = "\r\n\r\n\0\r\nQUIT\n"s;
const Filter::Start from_proxy{.policy = {.trusted_proxy = true}, .first_bytes = true};

void trickle(Driver &driver, const std::string &bytes) {
    for (char byte : bytes) driver.client_sends({&byte, 1});
}

void expect_closed_as(const Driver &driver, shared::rejection reason) {
    EXPECT_EQ(driver.rejections, std::vector{reason});
    EXPECT_TRUE(driver.unmetered.empty() && !driver.filter.opaque());
    EXPECT_TRUE(driver.filter.finished_with_client() && driver.filter.finished_with_app());
}

TEST(Opening, TlsPassesUntouchedOnceTheAppAnswersInTls) {
    const std::string message = hello_message(std::string(2000, 'h'));
    const std::string in_two_records = tls_record(message.substr(0, 2)) + tls_record(message.substr(2));
    for (const auto &[hello, answer] :
         {std::pair(client_hello, server_hello), {in_two_records, "\x15\x03\x03 alert"}}) {
        Driver driver;
        trickle(driver, hello.substr(0, hello.size() - 1));
        EXPECT_EQ(driver.filter.to_app, "");
        driver.client_sends(hello.back() + "early data"s);
        EXPECT_EQ(driver.filter.to_app, hello);
        EXPECT_FALSE(driver.filter.opaque() || driver.filter.at_rest());
        for (char byte : answer) driver.app_sends({&byte, 1});
        EXPECT_EQ(driver.filter.to_app, hello + "early data");
        EXPECT_EQ(driver.filter.to_client, answer);
        EXPECT_EQ(driver.unmetered, std::vector{shared::UNMETERED_TLS});
        EXPECT_EQ(driver.framings_lost, 0);
    }
}

TEST(Opening, ThatOnlyLooksLikeTlsNeverReachesTheApp) {
    const std::string request = "\r\n\r\n" + head_of("GET /");
    for (const std::string &bytes :
         {"\x16\x03" + request, "\x16\x03\x01\x02\x00\x01"s + request, tls_record(hello_message(request)),
          tls_record(hello_message("\nget\t/\n")), tls_record(hello_message("\nQUERY / http/1.1\n")),
          tls_record("\x01") + request, tls_record(""), tls_record("\x02")}) {
        Driver driver;
        trickle(driver, bytes);
        expect_closed_as(driver, shared::REJECTED_NOT_TLS);
        EXPECT_EQ(driver.filter.to_app + driver.filter.to_client, "");
    }
}

TEST(Opening, EndsUnlessTheAppAnswersInItsProtocol) {
    const std::vector<std::function<void(Driver &)>> endings = {
        [](Driver &driver) { driver.app_sends("HTTP/1.1 400 Bad Request\r\n\r\n"); },
        [](Driver &driver) { driver.filter.app_ended(); }, [](Driver &driver) { driver.filter.head_timed_out(); }};
    for (const auto &[opening, reason] :
         {std::pair(client_hello, shared::REJECTED_NOT_TLS), {preface + settings, shared::REJECTED_HTTP2}}) {
        for (const auto &ending : endings) {
            Driver driver({.policy = {.passes_http2 = true}, .first_bytes = true});
            driver.client_sends(opening + head_of("GET /"));
            ending(driver);
            driver.client_sends(head_of("GET /"));
            expect_closed_as(driver, reason);
            EXPECT_EQ(driver.filter.to_app, opening);
        }
    }
}

TEST(Opening, BuffersABoundedAmountUntilTheAppAnswers) {
    Driver driver;
    driver.client_sends(client_hello + std::string(head_size_max, 'x'));
    EXPECT_FALSE(driver.filter.wants_client());
}

TEST(Opening, Http2IsToldToUseHttp1) {
    Driver driver;
    trickle(driver, preface);
    EXPECT_EQ(driver.filter.to_client, reply_to(shared::REJECTED_HTTP2));
    EXPECT_EQ(driver.filter.to_app, "");
    EXPECT_TRUE(driver.filter.finished_with_client());
}

TEST(Opening, Http2PassesIfThePolicySaysSo) {
    Driver driver({.policy = {.passes_http2 = true}, .first_bytes = true});
    trickle(driver, preface + settings + "streams");
    EXPECT_EQ(driver.filter.to_app, preface + settings);
    EXPECT_FALSE(driver.filter.opaque());
    for (char byte : settings) driver.app_sends({&byte, 1});
    EXPECT_EQ(driver.filter.to_app, preface + settings + "streams");
    EXPECT_EQ(driver.filter.to_client, settings);
    EXPECT_EQ(driver.filter.opaque(), shared::UNMETERED_HTTP2);
}

TEST(Opening, IsRecognisedOnlyAtTheStartOfTheConnection) {
    for (const std::string &bytes : {client_hello, preface, proxy_v1}) {
        Driver driver({.policy = {.trusted_proxy = true, .passes_http2 = true}, .first_bytes = true});
        driver.client_sends(head_of("GET /refused") + bytes);
        EXPECT_EQ(driver.filter.to_client, our_reply + reply_to(shared::REJECTED_MALFORMED));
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
        EXPECT_EQ(driver.filter.peer().proxy_source ? address_text(*driver.filter.peer().proxy_source) : "", source);
    }
}

TEST(ProxyHeader, MayBeFollowedByTls) {
    Driver driver(from_proxy);
    driver.client_sends(proxy_v1 + client_hello);
    EXPECT_FALSE(driver.filter.opaque());
    driver.app_sends(server_hello);
    EXPECT_EQ(driver.filter.opaque(), shared::UNMETERED_TLS);
}

TEST(ProxyHeader, IsA400FromAnyoneElse) {
    for (const std::string &header : {proxy_v1, proxy_v2 + "\x20\x00\x00\x00"s}) {
        Driver driver;
        driver.client_sends(header + head_of("GET /"));
        EXPECT_EQ(driver.filter.to_client, reply_to(shared::REJECTED_MALFORMED));
        EXPECT_EQ(driver.filter.to_app, "");
    }
}

TEST(ProxyHeader, IsA400IfMalformedOrRepeated) {
    for (const std::string &header :
         {"PROXY TCP4 nobody\r\n"s, "PROXY UNKNOWN\nGET /\r\n"s, "PROXY " + std::string(200, 'a'),
          proxy_v2 + "\x31\x11\x00\x00"s, proxy_v2 + "\x21\x11\x00\x01x"s, proxy_v1 + proxy_v1}) {
        Driver driver(from_proxy);
        driver.client_sends(header);
        EXPECT_EQ(driver.filter.to_client, reply_to(shared::REJECTED_MALFORMED)) << header;
    }
}

} // namespace
} // namespace penstock
