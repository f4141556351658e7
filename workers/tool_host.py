"""The process in which Python tools run, one call at a time.

Keeping them out of the worker means that they hold none of its credentials, may use
multiprocessing, and can be ended like any command. Arguments: the sources, then its channel.
"""

import json
import os
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from agenttrace.graph.crashpoints import crash_point
from agenttrace.workers.context import (
    Call,
    Context,
    Deferred,
    Later,
    Raised,
    Request,
    Returned,
    to_json,
)
from agenttrace.workers.surroundings import Output, variables
from agenttrace.workers.tool_sources import load_sources
from agenttrace.workers.tools import REGISTRY

MAX_ERROR_CHARACTERS = 20_000  # the slot cuts it shorter, once it has masked the secrets


class Host:
    def __init__(self, channel: Connection) -> None:
        self.channel = channel
        self.output = Output()
        self.turn = threading.Lock()
        self.current: Call | None = None

    def serve(self) -> None:
        with suppress(EOFError, ConnectionError):
            while True:
                self.current = call = Call(*self.channel.recv())
                with variables(call.env), self.output.into(call.log):
                    answer = self._call(call)
                with self.turn:
                    self.current = None
                    self.channel.send_bytes(pickle.dumps(answer))

    def _call(self, call: Call) -> Returned | Raised | Deferred:
        threads = threading.active_count()
        returned = False
        try:
            os.chdir(call.cwd)
            context = Context(call, lambda request: self._ask(call, request))
            value = REGISTRY[call.tool].call(context, call.args)
            crash_point("after-tool")
            returned = True
            return Returned(to_json(value))
        except Later as later:
            return Deferred(later.seconds)
        except BaseException as error:
            traceback.print_exc()
            return Raised(_summary(error), returned, threading.active_count() > threads)

    def _ask(self, call: Call, request: Request) -> Any:
        with self.turn:
            if self.current is not call:
                raise RuntimeError(
                    f"The attempt at {call.task} that this Context is for has ended."
                )
            self.channel.send(request)
            answer = self.channel.recv()
        if isinstance(answer, BaseException):
            raise answer
        return json.loads(answer)


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_ERROR_CHARACTERS]


def main(*arguments: str) -> None:
    """Load the tools, say what they are or why they cannot be loaded, and serve."""
    *sources, descriptor = arguments
    os.set_inheritable(int(descriptor), False)
    channel = Connection(int(descriptor))
    sys.argv = sys.argv[:1]
    try:
        load_sources(sources)
        channel.send([tool.spec().model_dump(mode="json") for tool in REGISTRY.values()])
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename in sources]
        place = f" (line {theirs[-1].lineno} of {theirs[-1].filename})" if theirs else ""
        message = f"The tools in {', '.join(sources)} cannot be loaded: {_summary(error)}{place}"
        channel.send(Raised(message, False, False))
    else:
        Host(channel).serve()
    os._exit(0)  # a tool's thread must not keep us


if __name__ == "__main__":
    main(*sys.argv[1:])
