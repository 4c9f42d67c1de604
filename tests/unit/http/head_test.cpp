// Which request heads are accepted, and what is read from them.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "daemon/http/head_reader.h"
#include "tests/unit/http/driver.h"

namespace penstock {
namespace {

using namespace std::string_literals;
using State = HeadReader::State;

State state_after(std::string_view bytes, size_t piece) {
    HeadReader reader;
    while (!bytes.empty() && reader.state() == State::unfinished)
        bytes.remove_prefix(reader.take(bytes.substr(0, piece)));
    return reader.state();
}

void expect_state(const std::vector<std::string> &heads, State expected) {
    for (const std::string &head : heads) {
        for (size_t piece : {head.size(), size_t{1}, size_t{7}}) {
            EXPECT_EQ(state_after(head, piece), expected) << "in pieces of " << piece << ": " << head.substr(0, 200);
        }
    }
}

TEST(Head, AcceptsWhatClientsSend) {
    expect_state({head_of("GET /"), head_of("OPTIONS *"), head_of("CONNECT api:443"), head_of("GET http://api/a?b#c"),
                  head_of("QUERY /search"), head_of("VERSION-CONTROL /a"), head_of("GET /caf\xc3\xa9?q={a|b}"),
                  "GET / HTTP/1.0\r\n\r\n",
                  head_of("GET /", "Empty:\r\nTight:x\r\nLoose: \t x \t\r\nName: caf\xe9\r\n"),
                  head_of("POST /", "content-length:  007 \r\n"), head_of("POST /", "transfer-encoding: Chunked\r\n")},
                 State::whole);
}

TEST(Head, RefusesAMalformedRequestLine) {
    expect_state({head_of("get /"), head_of("GET  /"), head_of("GET / "), head_of("GET\t/"), head_of("GET /a\tb"),
                  head_of("GET /a b"), head_of("GET /a\0b"s), head_of("GET a"), head_of("GET *a"), head_of(" GET /"),
                  head_of(std::string(40, 'A') + " /"), "GET /\r\n", "GET / HTTP/1.2\r\n", "GET / HTTP/2.0\r\n",
                  "GET / RTSP/1.0\r\n", "GET / HTTP/1.1\n", "PING\r\n", "\x01"},
                 State::malformed);
}

TEST(Head, RefusesFieldsThatServersReadDifferently) {
    std::vector<std::string> heads = {"GET / HTTP/1.1\r\n\r\n", "GET / HTTP/1.1\r\nHost: api\r\n\n",
                                      "GET / HTTP/1.1\r\n Host: api\r\n\r\n",
                                      "POST / HTTP/1.0\r\n" + chunked_field + "\r\n"};
    for (const std::string &fields : {"A: b\r\n c\r\n"s,
                                      "A:\r\n\tb: c\r\n"s,
                                      "A : b\r\n"s,
                                      "A b: c\r\n"s,
                                      ": b\r\n"s,
                                      "A\r\n"s,
                                      "A: b\n"s,
                                      "A: b\rB: c\r\n"s,
                                      "A:\rB: c\r\n"s,
                                      "\rA: b\r\n"s,
                                      "A: b\0\r\n"s,
                                      "A(: b\r\n"s,
                                      "Host: other\r\n"s,
                                      "Content-Length: 1\r\nContent-Length: 2\r\n"s,
                                      "Content-Length: 1, 1\r\n"s,
                                      "Content-Length: +1\r\n"s,
                                      "Content-Length: 1 1\r\n"s,
                                      "Content-Length:\r\n"s,
                                      "Content-Length: 18446744073709551616\r\n"s,
                                      "Content-Length: 1\r\n" + chunked_field,
                                      chunked_field + "Content-Length: 0\r\n",
                                      chunked_field + chunked_field,
                                      "Transfer-Encoding: gzip, chunked\r\n"s,
                                      "Transfer-Encoding: identity\r\n"s,
                                      "Transfer-Encoding:\r\n"s}) {
        heads.push_back(head_of("POST /", fields));
    }
    expect_state(heads, State::malformed);
}

TEST(Head, MayHaveBlanksAndTabsAroundItsFraming) {
    for (const std::string blanks : {"\t", " \t ", "\t\t"}) {
        auto parsed = [&](const std::string &name, const std::string &value) {
            return parse_head(head_of("PUT /", fmt::format("{}{}{}{}\r\n", name, blanks, value, blanks))).value();
        };
        EXPECT_EQ(parsed("Content-Length:", "12").content_length, 12U);
        EXPECT_TRUE(parsed("Transfer-Encoding:", "chunked").chunked);
    }
}

TEST(Head, NeedsAHostThatCannotChangeThePath) {
    auto with_hosts = [](std::vector<std::string> hosts) {
        for (std::string &host : hosts) host = fmt::format("GET / HTTP/1.1\r\nHost: {}\r\n\r\n", host);
        return hosts;
    };
    expect_state(with_hosts({"a", "A_b-c.example.:8080", "a:", " a\t", "192.0.2.7:80", "[::1]", "[fe80::1%25eth0]:80"}),
                 State::whole);
    expect_state(with_hosts({"", ":80", "a/paid?", "a\\paid", "a?", "a#", "b@a", "a b", "a\tb", "a\xa0", "a:b",
                             "a:80/b", "[::1", "[::1]a", "[]", "[/]", "::1"}),
                 State::malformed);
}

TEST(Head, OfConnectHasNoBody) {
    expect_state({head_of("CONNECT api:443", "Content-Length: 0\r\n")}, State::whole);
    expect_state({head_of("CONNECT api:443", "Content-Length: 1\r\n"), head_of("CONNECT api:443", chunked_field)},
                 State::malformed);
}

TEST(Head, MayBeExactly64KiB) {
    auto of_size = [](size_t size) {
        return head_of("GET /", "A: " + std::string(size - head_of("GET /", "A: \r\n").size(), 'a') + "\r\n");
    };
    expect_state({of_size(65536)}, State::whole);
    expect_state({of_size(65537), head_of("GET /" + std::string(70000, 'a'))}, State::too_large);
}

TEST(Head, GivesItsMethodTargetAndFraming) {
    std::string text = head_of("PUT /a?b", "Content-Length: 36\r\nExpect: 100-Continue\r\n");
    Head head = parse_head(text + "body").value();
    EXPECT_EQ(head.bytes, text);
    EXPECT_EQ(head.method, shared::METHOD_PUT);
    EXPECT_EQ(head.target(), "/a?b");
    EXPECT_EQ(head.content_length, 36U);
    EXPECT_TRUE(head.expects_continue);
}

TEST(Head, GivesItsPersistence) {
    auto persistence = [](const std::string &text) { return parse_head(text).value().persistence; };
    EXPECT_EQ(persistence(head_of("GET /", "Proxy-Connection: close\r\n")), shared::PERSISTENCE_IMPLIED);
    EXPECT_EQ(persistence(head_of("GET /", "Connection: TE, Close\r\n")), shared::PERSISTENCE_CLOSE);
    EXPECT_EQ(persistence("GET / HTTP/1.0\r\n\r\n"), shared::PERSISTENCE_CLOSE);
    EXPECT_EQ(persistence("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n"), shared::PERSISTENCE_STATED);
}

TEST(Head, SurvivesRefusalWithABodyOfUpToOneMebibyte) {
    auto survives = [](const std::string &fields) {
        return survives_refusal(parse_head(head_of("PUT /", fields)).value());
    };
    EXPECT_TRUE(survives("Content-Length: 1048576\r\n"));
    EXPECT_TRUE(survives(chunked_field));
    EXPECT_FALSE(survives("Content-Length: 1048577\r\n"));
    EXPECT_FALSE(survives("Connection: close\r\n"));
    EXPECT_FALSE(survives("Expect: 100-continue\r\n"));
}

} // namespace
} // namespace penstock
