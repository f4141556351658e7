"""A mock of OpenAI's chat completions on loopback. It can throttle, and cut a stream."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


class Mock(ThreadingHTTPServer):
    """`turns` are the model's answers, chosen by how many it has given in the conversation.

    One is a text, or a list of tool calls, each a name and its arguments. Each request first takes
    one of `faults`, if any is left: None, a status, or "cut".
    """

    daemon_threads = True

    def __init__(self, turns, faults=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.turns, self.faults = turns, list(faults)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


@contextmanager
def mock_openai(turns, faults=()):
    with Mock(turns, faults) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        number = len(self.server.requests)
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            return self._send(fault, {"error": {"message": "not now"}}, {"Retry-After": "1"})
        return self._answer(request, number, fault)

    def _answer(self, request, number, fault):
        turn = self.server.turns[sum(m["role"] == "assistant" for m in request["messages"])]
        message, ending = {"role": "assistant", "content": turn}, "stop"
        if not isinstance(turn, str):
            calls = [
                {
                    "index": index,
                    "id": f"call_{number}_{index}",  # new each time, as a real model's are
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for index, (name, arguments) in enumerate(turn)
            ]
            message, ending = {"role": "assistant", "tool_calls": calls}, "tool_calls"
        head = {"id": f"chat-{number}", "created": 1, "model": request["model"]}
        if request.get("stream"):
            return self._stream(head, message, ending, fault == "cut")
        choice = {"index": 0, "message": message, "finish_reason": ending}
        body = head | {"object": "chat.completion", "choices": [choice], "usage": USAGE}
        return self._send(200, body, cut=fault == "cut")

    def _send(self, status, body, headers=None, cut=False):
        content = json.dumps(body).encode()
        self._head(status, {"Content-Length": len(content), **(headers or {})}, "application/json")
        self.wfile.write(content[: len(content) // 2] if cut else content)

    def _stream(self, head, message, ending, cut):
        self._head(200, {"Transfer-Encoding": "chunked"}, "text/event-stream")
        words = (message.get("content") or "").split(" ")
        deltas = [{"role": "assistant", "content": words[0]}]
        deltas += [{"content": f" {word}"} for word in words[1:]]
        choices = [{"delta": delta} for delta in (deltas if "content" in message else [message])]
        choices.append({"delta": {}, "finish_reason": ending})
        head = head | {"object": "chat.completion.chunk"}
        events = [head | {"choices": [{"index": 0, **choice}]} for choice in choices]
        events.append(head | {"choices": [], "usage": USAGE})
        lines = [f"data: {json.dumps(event)}\n\n" for event in events]
        for line in lines[:1] if cut else [*lines, "data: [DONE]\n\n", ""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(line.encode()), line.encode()))

    def _head(self, status, headers, kind):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Connection": "close", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
