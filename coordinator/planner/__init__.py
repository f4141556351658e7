"""Turns a goal into a plan, with a model."""

from collections.abc import Callable, Sequence

from agenttrace.errors import Refused
from agenttrace.plan.models import Plan
from agenttrace.plan.tools import Catalog
from agenttrace.views.explanations import Recollection

MAX_GOAL_CHARACTERS = 10_000
LESSONS = 5


def ask_for_plan(
    goal: str,
    *,
    model: str,
    recall: Callable[[str, int], Sequence[Recollection]],
    tools: Callable[[], Catalog],
    url: str | None = None,
    tries: int = 3,
    timeout: float = 120,
    progress: Callable[[str], None] = lambda _: None,
) -> Plan:
    try:
        from agenttrace.coordinator.planner.drafting import ask_until_valid
        from agenttrace.coordinator.planner.endpoint import Endpoint
    except ModuleNotFoundError as error:
        raise Refused(f"{error}. Install AgentTrace with its `planner` extra.") from None
    if not goal.strip() or len(goal) > MAX_GOAL_CHARACTERS or tries < 1:
        raise Refused(
            f"A goal has 1 to {MAX_GOAL_CHARACTERS:,} characters, and gets 1 try or more."
        )
    endpoint = Endpoint(url, model, timeout)
    with endpoint.client:
        past = [found for found in recall(goal, LESSONS) if found.holds is not False]
        return ask_until_valid(endpoint, goal, tools(), past, tries, progress)
