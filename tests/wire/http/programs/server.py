"""An API on Python's own HTTP server: /file is the file named on the command line, and an upload is sent back."""
import http.server
import os
import socketserver
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def send_head(self, length):
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def read_chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def do_GET(self):
        if self.path == "/file":
            self.send_head(os.path.getsize(sys.argv[2]))
            with open(sys.argv[2], "rb") as file:
                self.connection.sendfile(file)
        else:
            self.send_head(2)
            self.wfile.write(b"ok")

    def do_POST(self):
        length = self.headers["Content-Length"]
        body = self.rfile.read(int(length)) if length else b"".join(self.read_chunks())
        self.send_head(len(body))
        self.wfile.write(body)


socketserver.ThreadingTCPServer(("", int(sys.argv[1])), Handler).serve_forever()
