"""What an operator is told that a ruling on an uncertain task will do."""

import pytest

from agenttrace.graph.machine.outlook import after_resolving
from tests.snapshots import record

DIED = {"outcome": "interrupted", "error": "its worker died"}
RAISED = {"outcome": "failed", "category": "exception", "error": "raised ConnectionError"}
ONCE = {"open_effects": ("card",)}
EXTERNAL = {"effect": "external", "attempt": DIED}


@pytest.mark.parametrize(
    ("task", "done", "absent"),
    [
        (EXTERNAL, "goes on to its checks", "The task is run again."),
        (EXTERNAL | {"asks": "repeat"}, "goes on to its checks", "again, once it is approved."),
        (EXTERNAL | {"restored_as": "ready"}, "goes on to its checks", "The task is run."),
        (ONCE | {"attempt": DIED}, "is not run again", "is run again when the tool comes to it"),
        ({"open_steps": ("pay",), "attempt": DIED}, "is not run again", "is run again when"),
        (ONCE | {"attempt": RAISED}, "would not repeat", "fails with the error that it had. Only"),
        (ONCE | {"attempt": RAISED, "written": {"retries": 1}}, "is not run", "is run again when"),
        (ONCE | {"attempt": DIED, "interruptions": 5}, "The task fails", "The task fails"),
        (ONCE | {"attempt": {"outcome": "succeeded"}}, "its checks", "Nothing is run again"),
        (ONCE | EXTERNAL, "stays uncertain", "external as a whole"),
        (ONCE | EXTERNAL | {"written": {"reconcile": "x"}}, "own probe", "own probe"),
        ({"open_effects": ("a", "b"), "attempt": DIED}, "'b' is in doubt", "'b' is in doubt"),
    ],
)
def test_each_answer_is_told_by_what_the_rules_would_do(task, done, absent):
    uncertain = record(state="uncertain", attempts=1, **{"written": {"retries": 0}} | task)
    assert done in after_resolving(uncertain, True, interruption_budget=5)
    assert absent in after_resolving(uncertain, False, interruption_budget=5)
