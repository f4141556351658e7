"""The process in which Python tools run, one call at a time.

Keeping them out of the worker means that they hold none of its credentials, may use
multiprocessing, and can be ended like any command. Arguments: the sources, then its channel.
"""

import faulthandler
import json
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any

from pydantic_core import to_jsonable_python

from agenttrace.states import Category
from agenttrace.system.crashpoints import crash_point
from agenttrace.text.phrases import printable
from agenttrace.tools.context import Context, Later
from agenttrace.tools.loaded_code import Code, record_imports
from agenttrace.tools.protocol import Call, Deferred, Ended, Loaded, Raised, Request
from agenttrace.tools.registry import REGISTRY
from agenttrace.tools.sources import load_sources
from agenttrace.workers.tools.surroundings import Output, Variables

MAX_ERROR_CHARACTERS = 20_000  # the slot cuts it shorter, once it has masked the secrets


class _ResultEncoder(json.JSONEncoder):
    """A generator in a result runs only now, and what it raises is the tool's own error."""

    in_tool = False

    def default(self, o: Any) -> Any:
        if not isinstance(o, Iterator):
            return to_jsonable_python(o)
        self.in_tool = True
        items = list(o)
        self.in_tool = False
        return items


class Host:
    def __init__(self, channel: Connection, output: Output, code: Code) -> None:
        self.channel = channel
        self.output = output
        self.code = code
        self.encoder = _ResultEncoder(allow_nan=False)
        self.turn = threading.Lock()
        self.current: Call | None = None

    def serve(self) -> None:
        told, pid, variables = self.code.copy(), os.getpid(), Variables()
        with suppress(EOFError, ConnectionError):
            while True:
                self.current = call = Call._make(self.channel.recv())
                if self.output.pipe is None:
                    self.output.pipe = recv_handle(self.channel)
                    os.set_inheritable(self.output.pipe, False)
                variables.lend(call.env)
                with self.output:
                    answer = self._call(call)
                if os.getpid() != pid:
                    return  # the tool forked, and its child has come back here too
                news = None if self.code == told else (told := self.code.copy())
                with self.turn:
                    self.current = None
                    ended = Ended(answer, self.output.pipe is not None, news)
                    self.channel.send_bytes(pickle.dumps(ended))

    def _call(self, call: Call) -> str | Raised | Deferred:
        if call.tool not in REGISTRY:
            return Raised(f"its files no longer define the tool {call.tool}", Category.NOT_STARTED)
        threads = threading.active_count()
        encoder = self.encoder
        encoder.in_tool = True
        try:
            os.chdir(call.cwd)
            context = Context(call, lambda request: self._ask(call, request))
            value = REGISTRY[call.tool].call(context, call.args)
            crash_point("after-tool")
            encoder.in_tool = False
            return "null" if value is None else encoder.encode(value)
        except Later as later:
            return Deferred(later.seconds)
        except BaseException as error:
            with suppress(OSError, ValueError, AttributeError):  # the tool may have closed it
                traceback.print_exc()
            left_threads = threading.active_count() > threads
            if encoder.in_tool:
                return Raised(f"raised {_summary(error)}", Category.EXCEPTION, left_threads)
            message = f"its result is not JSON: {_summary(error)}"
            return Raised(message, Category.BAD_RESULT, left_threads)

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
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    return printable(summary[:MAX_ERROR_CHARACTERS])


def main(*arguments: str) -> None:
    """Load the tools, say what they are or why they cannot be loaded, and serve."""
    *sources, descriptor = arguments
    os.set_inheritable(int(descriptor), False)
    channel = Connection(int(descriptor))
    sys.argv = sys.argv[:1]
    output, code = Output(), record_imports(sources)
    faulthandler.enable(2)
    try:
        load_sources(sources)
        specs = [tool.spec().model_dump(mode="json") for tool in REGISTRY.values()]
        channel.send(Loaded(specs, code))
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename in sources]
        place = f" (line {theirs[-1].lineno} of {theirs[-1].filename})" if theirs else ""
        message = f"The tools in {', '.join(sources)} cannot be loaded: {_summary(error)}{place}"
        channel.send(Raised(message, Category.NOT_STARTED))
    else:
        Host(channel, output, code).serve()
    os._exit(0)  # a tool's thread must not keep us


if __name__ == "__main__":
    main(*sys.argv[1:])
