"""LangGraph's own suite for checkpointers, on the Saver inside a task."""

from contextlib import closing

from tests.fleet import finish
from tests.langgraph_fleet import langgraph_fleet

SKIPPED = {
    "copy_thread": "optional: LangGraph's server uses it to fork a thread, and no graph calls it",
    "delete_for_runs": "optional: it needs the run ids of LangGraph's server",
    "prune": "optional: a journal only grows, and `agenttrace prune` frees it with its run",
}


def test_the_saver_passes_every_required_case(tmp_path):
    with closing(langgraph_fleet(tmp_path / "fleet")) as fleet:
        run = fleet.client().start("conformance", args={}, workspace=tmp_path)
        assert finish(run).state == "succeeded"
        report = run.result()
        assert [failure for part in report.values() for failure in part["failures"]] == []
        assert {name for name, part in report.items() if not part["passed"]} == set(SKIPPED)
        assert sum(part["tests_passed"] for part in report.values()) >= 58
        assert sum(step.result is not None for step in run.steps()) > 58
