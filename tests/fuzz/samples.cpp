// Real requests and responses, and the mutations that are likeliest to make two parsers disagree.
#include <random>
#include <vector>

#include "tests/fuzz/differential.h"

namespace penstock::fuzz {
namespace {

using namespace std::string_literals;

// clang-format off
const std::vector<std::string> samples = {
    "GET /v1/assets/7?page=2&auth=abc HTTP/1.1\r\nHost: api\r\nAccept: */*\r\n\r\n",
    "GET /V1/Assets/a.b/ HTTP/1.0\r\nConnection: keep-alive\r\nAuthorization: Bearer abc.def\r\n\r\n",
    "GET / HTTP/1.0\r\nConnection: keep-alive, Upgrade\r\n\r\n",
    "PUT /devices/thermostats/d1.json HTTP/1.1\r\nHost: api\r\nX-API-Key: abc\r\nContent-Length: 2\r\n\r\n{}",
    "GET / HTTP/1.1\r\nHost: api\r\nX-Org: acme\r\nX-Connection: 7\r\nX-Forwarded-For: 192.0.2.7, 10.0.0.2\r\n\r\n",
    "GET / HTTP/1.1\r\nHost: api\r\nX-Forwarded-For: ::ffff:192.0.2.1\r\nX-Forwarded-For: 2001:db8::1,fd00::2\r\n\r\n",
    "OPTIONS /v1/assets HTTP/1.1\r\nHost: api\r\nOrigin: https://a\r\nAccess-Control-Request-Method: PUT\r\n\r\n",
    "GET /ws HTTP/1.1\r\nHost: api\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    "HEAD /refused HTTP/1.1\r\nHost: api\r\nAccept: text/event-stream\r\n\r\nGET / HTTP/1.0\r\n\r\n",
    "POST /a HTTP/1.1\r\nHost: api\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\n{}\r\n0\r\nSum: 1\r\n\r\n",
    "PROXY TCP4 192.0.2.7 192.0.2.1 4711 80\r\nGET / HTTP/1.0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nok",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na;a=b\r\n0123456789\r\n1\r\nx\r\n0\r\nSum: 1\r\n\r\n",
    "HTTP/1.0 404 Not Found\r\nX-RateLimit-Limit: 5\r\nRateLimit: a\r\n\r\nuntil the close",
    "\r\nHTTP/1.1 429 Too Many Requests\r\nRateLimit: a\r\nContent-Length: 0\r\n\r\n",
    "GET /a HTTP/1.1\r\nHost: [2001:db8::1]:80\r\n\r\n",
    "GET /a HTTP/1.0\r\nHost: api.example.com:8080\r\n\r\n",
    "HTTP/1.1 304 Not Modified\r\nContent-Length: 10\r\n\r\n",
    "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
};

const std::vector<std::string> fragments = {
    " ", "\t", "\r", "\n", "\r\n", "\0"s, "\x7f", "\x80", "\xff", ":", "::", ",", ";", "/", "//", ".", "/.", "/..", "\\",
    "?", "&", "=", "#", "+", "-", "_", "*", "\"", "%", "%2e", "%2F", "%5b", "%24", "%61", "0", "1", "f", "255", ".json",
    "?auth=abc", "&auth=x", "&_method=PUT", "http://api", "99999999999999999999", std::string(130, 'a'),
    "/a/a/a/a/a/a/a/a/a/a/a/a", "text/event-stream", ";q=0", "\xa0", "@", "[", "]",
};

const std::vector<std::string> lines = {
    "Host: other", "Content-Length: 0", "Content-Length: 3", "Transfer-Encoding: chunked", "Connection: close",
    "Connection: keep-alive, Upgrade", "Proxy-Connection: close", "Upgrade: h2c", "Expect: 100-continue",
    "Authorization: Basic abc", "Authorization: Digest abc", "X-API-Key: abc", "X-Org: other", "Origin: null",
    "X-Forwarded-For: 10.0.0.3", "X-Forwarded-For: 1:2:3:4:5:6:7:8", "X-HTTP-Method-Override: DELETE",
    "Accept: text/html, text/event-stream", "X-RateLimit-Reset: 1", " folded", "Empty:",
};
// clang-format on

} // namespace

std::string mutated_sample(uint32_t seed) {
    std::minstd_rand random(seed * 2654435761U + 1);
    auto pick = [&](const std::vector<std::string> &choices) { return choices[random() % choices.size()]; };
    std::string bytes = pick(samples);
    for (size_t changes = 1 + random() % 3; changes > 0; changes--) {
        size_t at = random() % bytes.size();
        switch (random() % 5) {
        case 0:
            bytes.insert(at, pick(fragments));
            break;
        case 1:
            bytes.replace(at, 1 + random() % 3, pick(fragments));
            break;
        case 2:
            bytes.insert(bytes.find('\n', at) + 1, pick(lines) + "\r\n");
            break;
        case 3:
            bytes.erase(at, 1 + random() % 4);
            break;
        default:
            bytes[at] = static_cast<char>(bytes[at] ^ (1 << random() % 8));
        }
    }
    return bytes;
}

} // namespace penstock::fuzz
