"""Requests as real clients spell them, and the share of each that the kernel decides."""

from collections.abc import Iterator

from tools.bench import policies
from tools.bench.figures import Figure
from tools.bench.policies import bucket, policy, route
from tools.bench.session import Session
from tools.bench.side import Tally
from tools.bench.traffic import Connection, Traffic, token

REQUESTS_EACH = 200
BEARER = f"Authorization: Bearer {token(600)}"
BROWSER = (
    "Connection: keep-alive",
    'sec-ch-ua: "Chromium";v="140", "Not=A?Brand";v="24"',
    "sec-ch-ua-mobile: ?0",
    'sec-ch-ua-platform: "Linux"',
    BEARER,
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
    "Accept: application/json, text/plain, */*",
    "Origin: https://app.example.com",
    "Sec-Fetch-Site: same-site",
    "Sec-Fetch-Mode: cors",
    "Sec-Fetch-Dest: empty",
    "Referer: https://app.example.com/sites/north/assets?view=table",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Accept-Language: en-GB,en;q=0.9,fr;q=0.8",
)
CURL = ("User-Agent: curl/8.5.0", "Accept: */*", BEARER)
PYTHON = ("User-Agent: python-requests/2.32.3", "Accept-Encoding: gzip, deflate", "Accept: */*",
          "Connection: keep-alive", BEARER)
NODE = ("connection: keep-alive", f"authorization: Bearer {token(600)}", "accept: */*", "accept-language: *",
        "sec-fetch-mode: cors", "user-agent: node", "accept-encoding: gzip, deflate")
GO = ("User-Agent: Go-http-client/1.1", BEARER, "Accept-Encoding: gzip",
      "Traceparent: 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
JAVA = ("Connection: Upgrade, HTTP2-Settings", "HTTP2-Settings: AAEAAEAAAAIAAAAAAAMAAAAAAAQBAAAAAAUAAEAA",
        "Upgrade: h2c", "User-Agent: Java-http-client/21", BEARER)


def _cookies(size: int) -> str:
    return "Cookie: " + "; ".join(f"c{index:03}=GS1.1.17{'3a%3D' * 7}" for index in range(size // 50))


def _request(line: str, *headers: str, body: bytes = b"") -> bytes:
    framing = ("Content-Type: application/json", f"Content-Length: {len(body)}") if body else ()
    return "\r\n".join([f"{line} HTTP/1.1", "Host: api.example.com", *headers, *framing, "", ""]).encode() + body


SHAPES = {
    "a browser with 1 KB of cookies": _request("GET /v1/assets/7", *BROWSER, _cookies(1000)),
    "a browser with 4 KB of cookies": _request("GET /v1/assets/7", *BROWSER, _cookies(4000)),
    "curl": _request("GET /v1/assets/7", *CURL),
    "Python's requests": _request("GET /v1/assets/7", *PYTHON),
    "Node's fetch": _request("GET /v1/assets/7", *NODE),
    "Go's net/http": _request("GET /v1/assets/7", *GO),
    "Java's HttpClient, offering h2c": _request("GET /v1/assets/7", *JAVA),
    "a path of 12 segments and 300 bytes": _request("GET /v1/assets" + "/0b9f1c52-7d3e-4a86-b1f0-5c2e9d" * 10, *CURL),
    "a percent-encoded path": _request("GET /v1/assets/Pump%20No.%207", *CURL),
    "an encoded query of 1 KB": _request("GET /v1/assets/search?" + "filter%5Bname%5D=pump+7%2C+north&" * 30, *CURL),
    "a POST of 200 bytes": _request("POST /v1/assets/upload", *PYTHON, body=b" " * 200),
    "a POST of 20 KB": _request("POST /v1/assets/upload", *PYTHON, body=b" " * 20_000),
    "a token in the query": _request(f"GET /v1/assets/7?auth={token(600)}", *CURL[:2]),
}


def untuned(session: Session) -> Iterator[Figure]:
    """Each shape, 200 times on one connection."""
    penstock = session.attach(policy(bucket(), route(), identity=policies.REGISTERED + 'token_query = "auth"\n'))
    penstock.command("token", "add", "--org", "acme", stdin=token(600) + "\n")
    for name, request in SHAPES.items():
        with Connection(penstock.host) as connection:
            connection.verify(Traffic(request), limited=True)  # a token's first request may need the daemon
            tally = Tally(penstock)
            for _ in range(REQUESTS_EACH):
                connection.verify(Traffic(request), limited=True)
        yield Figure(f"Decided in the kernel: {name}", [tally.kernel_share(REQUESTS_EACH)], "%")
