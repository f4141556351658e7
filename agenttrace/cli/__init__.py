"""The command line."""

import gc
import os
import sys


def main() -> None:
    gc.disable()  # imports make many objects and little garbage
    from agenttrace.cli.app import app
    from agenttrace.cli.output import report_error
    from agenttrace.graph.errors import AgentTraceError

    gc.freeze()
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="agenttrace")
    except AgentTraceError as error:
        report_error(error, as_json="--json" in sys.argv)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os._exit(0)  # the reader, such as `head`, has what it wanted
