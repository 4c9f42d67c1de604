"""Makes the calls of the interoperation test with Python's own HTTP client, on one connection."""
import http.client
import pathlib
import sys

content = pathlib.Path(sys.argv[2]).read_bytes()
connection = http.client.HTTPConnection(sys.argv[1].removeprefix("http://"))

for method, path, body in [("GET", "/", None), ("GET", "/file", None), ("POST", "/", content),
                           ("POST", "/", iter([content[:1000], content[1000:]])), ("GET", "/", None),
                           ("POST", "/", content)]:
    connection.request(method, path, body)
    response = connection.getresponse()
    received = response.read()
    print(response.status, response.headers["X-RateLimit-Remaining"], "file" if received == content else len(received))
