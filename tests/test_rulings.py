"""The recovery table, row by row."""

import pytest

from agenttrace.graph.machine.recovery import Answer, backoff_ms, rule, wait_for_probe, wants_probe
from tests.snapshots import NOW, record

CATEGORIES = {"interrupted": None, "timed_out": "timeout", "failed": "exit", "rejected": "check"}


def claim(effect, outcome, category=None, retries=1, reconciled=False, **counters):
    attempt = {"outcome": outcome, "category": category or CATEGORIES[outcome]}
    written = {"retries": retries, "reconcile": {"run": "x", "after": 2}}
    attempt["reconciled"] = reconciled
    return record("a", "recovering", effect, written, attempt, **counters)


@pytest.mark.parametrize(
    ("evidence", "answer", "to", "permit"),
    [
        (claim("idempotent", "interrupted", retries=0), None, "ready", None),
        (claim("idempotent", "interrupted", interruptions=5), None, "failed", None),
        (claim("none", "timed_out"), None, "ready", None),
        (claim("none", "failed", failures=1), None, "failed", None),
        (claim("idempotent", "rejected"), None, "ready", None),
        (claim("idempotent", "rejected", "poison"), None, "failed", None),
        (claim("idempotent", "rejected", "inputs_changed", retries=0), None, "ready", None),
        (claim("idempotent", "rejected", "inputs_changed", input_changes=2), None, "failed", None),
        (claim("external", "interrupted"), Answer.DONE, "verifying", None),
        (claim("external", "interrupted", retries=0), Answer.ABSENT, "ready", "probe"),
        (claim("external", "interrupted", own_retries=True), Answer.UNKNOWN, "uncertain", None),
        (claim("external", "interrupted", interruptions=5), None, "uncertain", None),
        (claim("external", "timed_out", own_retries=True), None, "uncertain", None),
        (claim("external", "timed_out"), Answer.ABSENT, "ready", "probe"),
        (claim("external", "timed_out", retries=0), Answer.ABSENT, "failed", "probe"),
        (claim("external", "failed"), Answer.DONE, "verifying", None),
        (claim("external", "failed"), None, "failed", None),
        (claim("external", "failed", own_retries=True), None, "ready", "retries"),
        (claim("external", "failed", "crash", own_retries=True), None, "uncertain", None),
        (claim("external", "failed", "bad_result", own_retries=True), None, "failed", None),
        (claim("external", "rejected", own_retries=True), None, "failed", None),
    ],
)
def test_the_ruling_follows_the_table(evidence, answer, to, permit):
    ruling = rule(evidence, answer, interruption_budget=5, jitter=0)
    assert (ruling.to, ruling.permit) == (to, permit)


def test_an_external_task_whose_inputs_changed_asks_before_repeating():
    ruling = rule(claim("external", "rejected", "inputs_changed"), None, 5, 0)
    assert (ruling.asks, ruling.permit) == ("repeat", None)


def test_an_interruption_spends_no_retry_and_waits_for_no_backoff():
    ruling = rule(claim("none", "interrupted"), None, 5, 0)
    assert (ruling.changes, ruling.delay_ms, ruling.failure) == ({}, 0, None)


def test_a_probe_runs_once_an_attempt_and_only_for_an_external_effect():
    assert wants_probe(claim("external", "interrupted"))
    assert not wants_probe(claim("external", "interrupted", reconciled=True))
    assert not wants_probe(claim("external", "rejected"))
    assert not wants_probe(claim("idempotent", "interrupted"))


def test_a_probe_waits_out_its_delay():
    evidence = claim("external", "interrupted")
    evidence.attempt.ended = NOW - 500
    assert wait_for_probe(evidence).delay_ms == 1500
    evidence.attempt.ended = NOW - 2000
    assert wait_for_probe(evidence) is None


def test_backoff_doubles_up_to_five_minutes():
    assert [backoff_ms(1, n, 0) for n in (0, 1, 2, 9, 10**6)] == [
        1000,
        2000,
        4000,
        300_000,
        300_000,
    ]
    assert backoff_ms(1, 0, 1) == 1250
