"""Plays a website of 500 pages, of which every fiftieth is dead."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOPICS = ["otters", "otters", "herons", "reeds"]


class Website(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        _, kind, digits = self.path.split("/")
        number = int(digits)
        if kind == "index":
            following = f"/index/{number + 100}" if number < 400 else None
            text = json.dumps({"pages": list(range(number, number + 100)), "next": following})
        elif number % 50 == 49:
            return self.send_error(404)
        else:
            text = f"Page {number} is about {TOPICS[number % 4]}"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())
        return None

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Website)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
