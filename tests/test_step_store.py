"""The writes of steps, waits and signals, each against the race or the repeat that it must bear."""

from unittest import mock

import pytest

from agenttrace import TooLarge
from agenttrace.graph.machine.records import Request
from agenttrace.graph.store.steps import waiting
from agenttrace.graph.store.steps.pen import Pen
from agenttrace.tools.steps.journal import Written
from agenttrace.tools.steps.protocol import Wanted
from tests.store import Driver


@pytest.mark.parametrize("fields", [{}, {"usage": [1, 2, 3]}])
def test_a_record_that_is_sent_twice_is_written_once(memory, fields):
    run = Driver(memory, {"id": "a"})
    lease, [claim] = run.claim("a")
    append = Pen(memory.graph, lease, claim).prepare(Written("k", "done", {"key": "k", **fields}))
    assert [memory.steps.append([append])[0] is not None for _ in range(2)] == [True, True]
    assert memory.graph.task(run.run, "a").records == 1
    assert run.status().usage.output_tokens == (3 if fields else 0)


def test_one_write_takes_records_of_several_runs_and_refuses_a_superseded_holders(memory):
    runs = [Driver(memory, {"id": "a"}, {"id": "b"}) for _ in range(2)]
    pens = [
        Pen(memory.graph, lease, claim)
        for run in runs
        for lease, won in [run.claim("a", "b")]
        for claim in won
    ]
    runs[1].leases.interrupt(
        pens[3].lease.model_copy(update={"tasks": [pens[3].claim.key]}), "gone", False
    )
    appends = [pen.prepare(Written("k", "done", {"key": "k", "usage": [0, 1, 0]})) for pen in pens]
    assert memory.steps.append(appends) == [False, False, False, None]
    assert [run.status().usage.input_tokens for run in runs] == [2, 1]


def test_no_effect_begins_once_its_run_is_cancelled_but_one_under_way_is_recorded(memory):
    run = Driver(memory, {"id": "a"})
    lease, [claim] = run.claim("a")
    run.record(pen := Pen(memory.graph, lease, claim), "first", "begun", effect="external")
    memory.control.cancel(run.id, "test")
    assert run.record(pen, "first", "done") is not None
    assert run.record(pen, "second", "begun", effect="external") is None


@pytest.mark.parametrize("kind", ["wait_for", "ask"])
def test_what_comes_between_the_last_read_and_the_suspension_is_not_lost(memory, kind):
    run, commit = Driver(memory, {"id": "a"}), memory.graph.commit
    lease, [claim] = run.claim("a")
    news = [
        lambda: (
            memory.waiting.signal(run.id, "news", b"1", Request("id", "test"))
            if kind == "wait_for"
            else memory.waiting.answer(run.run, "a", "w", 1, b"1", Request("id", "test"))
        )
    ]

    def overtaken(name, change):
        if name == "suspend" and news:
            news.pop()()
        return commit(name, change)

    with mock.patch.object(memory.graph, "commit", overtaken):
        run.suspend(lease, claim, kind, text="news")
    assert (news, run.states(), run.status().state) == ([], {"a": "ready"}, "running")


def test_a_wait_that_is_opened_twice_reads_one_signal(memory):
    run = Driver(memory, {"id": "a"})
    for id in "ab":
        memory.waiting.signal(run.id, "news", b"1", Request(id, "test"))
    lease, [claim] = run.claim("a")
    first = Written("w", "waiting", {"key": "w", "kind": "wait_for"})
    for _ in range(2):
        task = memory.waiting.open(
            lease, claim.key, Wanted("w", "wait_for", first, text="news", id="1")
        )
    assert run.cypher("MATCH (s:Signal) WHERE s.box IS NOT NULL RETURN count(s)") == [[1]]
    assert task.records == 2


def test_unread_signals_are_limited_and_reading_one_makes_room(memory):
    run = Driver(memory, {"id": "a"})

    def send(id):
        memory.waiting.signal(run.id, "news", b"1", Request(id, "test"))

    with mock.patch.object(waiting, "MAX_UNREAD_SIGNALS", 2):
        for id in "aab":
            send(id)
        with pytest.raises(TooLarge, match="2 signals that no wait has read"):
            send("c")
        lease, [claim] = run.claim("a")
        run.suspend(lease, claim, "wait_for", text="news")
        send("c")
