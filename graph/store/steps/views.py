"""Turns stored steps and usage into views."""

import json
import os
from collections.abc import Sequence
from typing import Any

from agenttrace.graph.blobs.content import INLINE, Blobs
from agenttrace.text.sealing import readable
from agenttrace.tools.steps.journal import COST_UNITS, StepRecord
from agenttrace.views.steps import StepView, Usage

MAX_LISTED_BYTES = 256 << 10  # of one result, in a list of all steps

_SHOWN_AS = {"doubted": "begun", "absent": "failed"}


def usage_of(spending: Sequence[int | None]) -> Usage:
    cost, read, written = (amount or 0 for amount in spending)
    return Usage(cost=cost / COST_UNITS, input_tokens=read, output_tokens=written)


def step_view(step: StepRecord, blobs: Blobs | None, whole: bool) -> StepView:
    content, size = None, 0
    if step.result and step.result.startswith(INLINE):
        size = len(content := step.result.removeprefix(INLINE).encode())
    elif step.result and blobs:
        with blobs.open(step.result) as blob:
            size = blob.seek(0, os.SEEK_END)
            if whole or size <= MAX_LISTED_BYTES:
                blob.seek(0)
                content = blob.read()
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
            "observed": step.observed or None,
            "children": None if not step.children else step.children[0],
        }
    )
