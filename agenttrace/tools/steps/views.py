"""Turns steps and usage into views. No I/O."""

import json
from collections.abc import Sequence
from typing import Any

from agenttrace.text.sealing import readable
from agenttrace.tools.steps.journal import COST_UNITS, StepRecord
from agenttrace.views.steps import StepView, Usage

_SHOWN_AS = {"doubted": "begun", "absent": "failed"}


def usage_of(spending: Sequence[int | None]) -> Usage:
    cost, read, written = (amount or 0 for amount in spending)
    return Usage(cost=cost / COST_UNITS, input_tokens=read, output_tokens=written)


def view_of(step: StepRecord, content: bytes | None, size: int) -> StepView:
    """`content` is its result, unless that is left out."""
    stored: dict[str, Any] = step._asdict()
    return StepView(
        **stored
        | {
            "state": _SHOWN_AS.get(step.state, step.state),
            "result": content and json.loads(readable(content)),
            "has_result": content is not None or not step.result,
            "result_bytes": size,
            "usage": usage_of(step.usage),
            "error": step.error or ("it had no effect" if step.state == "absent" else None),
            "ms": (step.ms if step.kind == "step" else step.at - step.first_at) or None,
            "observed": step.observed or None,
            "children": None if not step.children else step.children[0],
        }
    )
