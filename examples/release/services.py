"""Plays a package registry, a CI and a deployment service.

The registry loses its replies, and a version with "bad" in its name is reported as sick.
"""

import sys
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

posted: Counter[str] = Counter()
asked: Counter[str] = Counter()


class Services(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        posted[self.path] += 1
        print("received", self.path, flush=True)
        if not self.path.startswith("/packages/"):
            self.answer("accepted")
        if self.path.startswith("/deployments/"):
            urlopen(body.decode(), b"sick" if "bad" in self.path else b"ok").close()

    def do_GET(self) -> None:
        asked[self.path] += 1
        if self.path.startswith("/ci/"):
            self.answer("passed" if asked[self.path] > 3 else "pending")
        else:
            self.answer("done" if posted[self.path] else "absent")

    def answer(self, word: str) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{word}\n".encode())

    def log_message(self, *_: object) -> None:
        pass


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Services)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
