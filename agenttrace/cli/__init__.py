"""The command line."""

import gc
import sys


def main() -> None:
    # Imports make many objects and little garbage. What runs for long turns it on again.
    gc.disable()
    from agenttrace.cli.app import make_app
    from agenttrace.cli.output import report_error
    from agenttrace.graph.errors import AgentTraceError

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        make_app(only=sys.argv[1] if sys.argv[1:] else None)(prog_name="agenttrace")
    except AgentTraceError as error:
        report_error(error, as_json="--json" in sys.argv)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out
