"""The planner with a real model. Set OPENAI_BASE_URL and AGENTTRACE_MODEL, and run this with -s.

No command that the model writes is approved, so only plans that use the tools can meet their goals.
"""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from agenttrace import PlanError, WaitTimeout

MODEL = os.environ.get("AGENTTRACE_MODEL")
WORDS = ["apple", "river", "stone", "cloud"]
FORMS = [
    ("Write the text {w} to the file {w}.txt.", "{w}.txt", str),
    ("Copy the existing file given.txt to {w}.txt.", "{w}.txt", str),
    (
        "Write the text of the existing file given.txt in upper case to {w}.txt.",
        "{w}.txt",
        str.upper,
    ),
    ("Write the text {w} to a.txt, and then copy a.txt to b.txt.", "b.txt", str),
    ("Write the text {w} to a.txt, then write it in upper case to b.txt.", "b.txt", str.upper),
]


@pytest.mark.skipif(not MODEL, reason="AGENTTRACE_MODEL names no model")
@pytest.mark.timeout(3600)
def test_twenty_goals_store_no_invalid_plan(new_fleet, tmp_path):
    tools = Path(__file__).with_name("planner_tools.py")
    client = new_fleet(AGENTTRACE_TOOLS=str(tools)).up().client()
    valid = met = 0
    for number, (goal, name, change) in enumerate(FORMS):
        for word in WORDS:
            (workspace := tmp_path / f"{number}{word}").mkdir()
            (workspace / "given.txt").write_text(word)
            try:
                plan = client.plan(goal.format(w=word), model=MODEL, timeout=600)
            except PlanError:
                continue
            valid += 1
            run, state = client.start(plan, workspace=workspace), None
            with suppress(WaitTimeout):
                state = run.wait(10).state
            run.cancel()
            made = workspace / name.format(w=word)
            met += (
                state == "succeeded" and made.is_file() and made.read_text().strip() == change(word)
            )
    print(f"Of {len(FORMS) * len(WORDS)} goals, {valid} got a valid plan and {met} were met.")
    assert len(list(client.runs())) == valid
