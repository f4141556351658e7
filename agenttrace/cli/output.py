"""Prints for people and for programs. Users' text never acts on the terminal."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from agenttrace.errors import AgentTraceError, PlanError

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Colours go, and other control characters are spelled out."""
    text = re.sub("\r\n?", "\n", _COLOURS.sub("", text))
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int = 200) -> str:
    line = re.sub(r"\s*[\n\t]\s*", " ", inert(text).strip())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def tell(text: str) -> None:
    """Progress and errors, which are never part of the output."""
    print(inert(text), file=sys.stderr, flush=True)


def emit(document: Any) -> None:
    text = json.dumps(
        document, default=lambda model: model.model_dump(mode="json"), ensure_ascii=False
    )
    is_unicode = sys.stdout.encoding.lower().startswith("utf")
    escaped = _CONTROLS if is_unicode else re.compile("[^ -~]")
    print(escaped.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", r"\u007f"), text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([one_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(header))]
    for row in cells:
        padded = (
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        print("  ".join(padded).rstrip())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def report_error(error: AgentTraceError, as_json: bool) -> None:
    tell(str(error))
    if as_json:
        document: dict[str, Any] = {"error": str(error), "exit_code": error.exit_code}
        if isinstance(error, PlanError):
            document |= {"valid": False, "faults": [fault._asdict() for fault in error.faults]}
        emit(document)
