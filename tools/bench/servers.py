"""The app, and the two proxies that Penstock is compared with."""

from tools.bench.traffic import LARGE_BODY, REFUSAL_BODY, SMALL_BODY
from tools.testbed.host import APP_PORT, Host
from tools.testbed.nginx import start_nginx

BACKEND_PORT = 8079
CAPACITY = 1_000_000_000


def start_app(host: Host, port: int = APP_PORT) -> None:
    (host.folder / "large").write_bytes(LARGE_BODY)
    start_nginx(host, port, f"""
        location / {{ return 200 '{SMALL_BODY.decode()}'; }}

        # Written from memory in one piece, as an API would.
        location = /v1/assets/large {{
            alias {host.folder}/large;
            open_file_cache max=1;
            output_buffers 1 128k;
        }}

        # `return` would answer before the body had come. A mirror makes nginx read it all first.
        location = /v1/assets/upload {{
            client_body_buffer_size 2m;
            mirror /discard;
            empty_gif;
            error_page 405 = /;
        }}
        location = /discard {{ return 204; }}""")


def start_nginx_limiter(host: Host, refusing: bool) -> None:
    """nginx cannot report a balance, so its four headers are constants, which costs it less."""
    start_app(host, BACKEND_PORT)
    rate, burst = ("1r/m", "") if refusing else ("1000000r/s", "burst=1000000 nodelay")
    headers = f"""
        add_header X-RateLimit-Limit {CAPACITY} always;
        add_header X-RateLimit-Remaining {CAPACITY - 1} always;
        add_header X-RateLimit-Reset 100 always;
        add_header X-RateLimit-Policy "{CAPACITY};w=100" always;"""
    start_nginx(host, APP_PORT, http=f"""
        limit_req_zone $http_x_org zone=orgs:16m rate={rate};
        upstream app {{
            server 127.0.0.1:{BACKEND_PORT};
            keepalive 128;
            keepalive_requests 1000000000;
            keepalive_timeout 1h;
        }}""", server=f"""
        location /v1/assets/ {{
            limit_req zone=orgs {burst};
            limit_req_status 429;
            error_page 429 @refused;
            {headers}
            proxy_pass http://app;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_request_buffering off;
            client_body_buffer_size 256k;
            proxy_buffer_size 128k;
            proxy_buffers 4 128k;
        }}
        location @refused {{
            {headers}
            add_header Retry-After 1 always;
            return 429 '{REFUSAL_BODY.decode()}';
        }}""")


def start_haproxy(host: Host, refusing: bool) -> None:
    start_app(host, BACKEND_PORT)
    capacity = 1 if refusing else CAPACITY
    refusal = " ".join([
        f"status 429 content-type application/json string '{REFUSAL_BODY.decode()}'",
        f"hdr Retry-After 1 hdr X-RateLimit-Limit {capacity} hdr X-RateLimit-Remaining 0",
        f"hdr X-RateLimit-Reset 100 hdr X-RateLimit-Policy {capacity};w=100",
    ])
    configuration = host.folder / "haproxy.cfg"
    configuration.write_text(f"""
        global
            nbthread 1
            maxconn 4096
            tune.bufsize 131072
        defaults
            mode http
            timeout connect 10s
            timeout client 1h
            timeout server 1h
        listen api
            bind :{APP_PORT}
            stick-table type string len 64 size 100k expire 1h store http_req_rate(100s)
            http-request track-sc0 req.hdr(x-org) if {{ path_beg /v1/assets/ }}
            http-request return {refusal} if {{ sc_http_req_rate(0) gt {capacity} }}
            http-response set-header X-RateLimit-Limit {capacity}
            http-response set-header X-RateLimit-Remaining %[sc_http_req_rate(0),neg,add({capacity})]
            http-response set-header X-RateLimit-Reset 100
            http-response set-header X-RateLimit-Policy {capacity};w=100
            http-reuse always
            server app 127.0.0.1:{BACKEND_PORT}\n""")
    host.start_server(APP_PORT, "haproxy", "-db", "-f", configuration)
