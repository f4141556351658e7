"""A mock of OpenAI's Responses API on loopback, with the turns and faults of the other mock."""

import json
from contextlib import contextmanager

from tests.mock_openai import _Handler, mock_openai

USAGE = {
    "input_tokens": 100,
    "output_tokens": 10,
    "total_tokens": 110,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}


@contextmanager
def mock_responses(turns, faults=()):
    """A turn has at most one tool call. The fault "end" ends a stream early, but cleanly."""
    with mock_openai(turns, faults) as server:
        server.RequestHandlerClass = _Responses
        yield server


class _Responses(_Handler):
    def _answer(self, request, number, fault):
        turn = self.server.turns[sum(i.get("type") == "reasoning" for i in request["input"])]
        if isinstance(turn, str):
            text = {"type": "output_text", "text": turn, "annotations": []}
            item = {"type": "message", "role": "assistant", "content": [text]}
        else:
            [(name, arguments)] = turn
            item = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
            item["call_id"] = f"call_{number}"
        thought = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        output = [thought | {"encrypted_content": "sealed"}, item | {"id": f"item_{number}"}]
        body = {"id": f"resp_{number}", "object": "response", "model": request["model"]}
        body |= {"status": "completed", "output": output, "usage": USAGE}
        body["instructions"] = request.get("instructions")
        if not request.get("stream"):
            return self._send(200, body, cut=fault == "cut")
        events = [{"type": "response.created", "response": body | {"output": []}}]
        for index, word in enumerate(turn.split(" ") if isinstance(turn, str) else ()):
            events.append({"type": "response.output_text.delta", "delta": " " * bool(index) + word})
        events.append({"type": "response.completed", "response": body})
        lines = [f"data: {json.dumps(event)}\n\n" for event in events]
        self._head(200, {"Transfer-Encoding": "chunked"}, "text/event-stream")
        for line in {"cut": lines[:2], "end": [lines[0], ""]}.get(fault, [*lines, ""]):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(line.encode()), line.encode()))
        return None
