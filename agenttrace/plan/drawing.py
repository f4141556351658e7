"""Draws tasks and their prerequisites in Mermaid. No I/O."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agenttrace.plan.models import Task
from agenttrace.plan.wording import describe

MAX_LABEL_CHARACTERS = 60

_SHAPES = {"wait": ("([", "])"), "ask": ("{{", "}}"), "agent": ("[/", "/]")}
_STROKES = {
    "#1a7f37": "verified",
    "#cf222e": "failed",
    "#bf8700": "held uncertain recovering",
    "#0969da": "running verifying",
}
_STYLES = {
    state: f"stroke:{colour},stroke-width:2px"
    for colour, states in _STROKES.items()
    for state in states.split()
} | dict.fromkeys(["skipped", "cancelled"], "stroke-dasharray:4,opacity:0.6")


class Box(NamedTuple):
    task: Task
    state: str = ""
    beside: Sequence[tuple[str, str]] = ()
    """Further tasks that lead to it, each with a word for the arrow."""


def mermaid(boxes: Iterable[Box]) -> str:
    return "\n".join(_lines(list(boxes))) + "\n"


def _lines(boxes: Sequence[Box]) -> Iterator[str]:
    names = {box.task.id: f"t{number}" for number, box in enumerate(boxes)}  # an id may be `end`
    yield "flowchart TD"
    for task, state, _ in boxes:
        kind = next((kind for kind in _SHAPES if getattr(task, kind) is not None), "")
        opening, closing = _SHAPES.get(kind, ("[", "]"))
        lines: list[object] = [task.title or task.id, task.only_waits and describe(task), state]
        lines.append(task.full_condition and not task.full_condition.of and _asks(task))
        lines.append(task.undo and not state and "can be undone")
        label = "<br>".join(_text(line) for line in lines if isinstance(line, str) and line)
        style = f":::{state}" if state in _STYLES else ""
        yield f'    {names[task.id]}{opening}"{label}"{closing}{style}'
    for task, _, beside in boxes:
        for need in task.prerequisites:
            label = _asks(task) if task.full_condition and task.full_condition.of == need else ""
            yield _arrow(names[need], names[task.id], need in task.needs_any, label)
        for other, word in beside:
            yield _arrow(names[other], names[task.id], bool(word), word)
    for state in sorted({box.state for box in boxes} & _STYLES.keys()):
        yield f"    classDef {state} {_STYLES[state]}"


def _arrow(start: str, end: str, is_dotted: bool, label: str) -> str:
    written = f'|"{_text(label)}"|' if label else ""
    return f"    {start} {'-.->' if is_dotted else '-->'}{written} {end}"


def _asks(task: Task) -> str:
    assert task.condition
    if (schema := task.condition.result) is None:
        return f"if {describe(task.condition)}"
    shown = schema["const"] if schema.keys() == {"const"} else schema
    return f"if {shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)}"


def _text(text: str) -> str:
    """Whatever Mermaid, Markdown or HTML could read is written as a number."""
    line = " ".join(text.split())
    line = line if len(line) <= MAX_LABEL_CHARACTERS else f"{line[: MAX_LABEL_CHARACTERS - 3]}..."
    return re.sub(r"[^\w .,?!/=+-]|(?<![^\W_])_", lambda found: f"#{ord(found[0])};", line)
