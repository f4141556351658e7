"""A loopback server that plays an outside service."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(answer):
    """Yields its address. `answer(method, path, body)` gives a status and a text."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, text = answer(self.command, self.path, body)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header(
                    "Content-Type", "application/json" if text[:1] == "{" else "text/plain"
                )
                self.send_header("Retry-After-Ms", "10")
                self.end_headers()
                self.wfile.write(text.encode())

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
