"""A relay in front of the test's database that loses the replies to chosen writes."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def losing_replies(fleet, names):
    """Yields the variables that lead a process through it. Each name leaves `names` once lost."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(ConnectionError), socket.socket(socket.AF_UNIX) as database:
                database.connect(fleet.home.socket("database"))
                sent = b""
                while True:
                    if self.request in select.select([self.request, database], [], [])[0]:
                        if not (data := self.request.recv(1 << 20)):
                            return
                        sent += data
                        database.sendall(data)
                    elif not (reply := database.recv(1 << 20)) or lose(sent):
                        return
                    else:
                        sent = b""
                        self.request.sendall(reply)

    def lose(sent):
        for name in list(names):
            if f'CYPHER w="{name}"'.encode() in sent:
                names.remove(name)
                return True
        return False

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}).start()
    try:
        url = f"redis://127.0.0.1:{server.server_address[1]}"
        yield fleet.home.addresses | {"AGENTTRACE_GRAPH_URL": url}
    finally:
        server.shutdown()
        server.server_close()
