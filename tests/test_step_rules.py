"""The rules of steps and waits, as pure functions."""

import asyncio
import json
import time
from dataclasses import dataclass
from datetime import date
from email.utils import formatdate
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr

from agenttrace import Refused, TooLarge
from agenttrace.graph.machine import leases, waits
from agenttrace.graph.machine.records import Report
from agenttrace.text.masking import Mask
from agenttrace.text.sealing import readable, seal, unseal
from agenttrace.tools.steps import arguments, backoff, results, stillness
from agenttrace.tools.steps.journal import MAX_STEPS, Journal, Written
from agenttrace.tools.steps.matching import Matching
from agenttrace.tools.steps.protocol import Halt
from tests.snapshots import LEASE, NOW, change_of, moves, record


class Order(BaseModel):
    day: date
    tags: set[str] = set()


class Rush(Order):
    fee: int = 5


@dataclass
class Point:
    x: int


DAY = date(2030, 1, 2)
ANY = results.Any


@pytest.mark.parametrize(
    ("value", "declared"),
    [
        (Order(day=DAY, tags={"a"}), Order),
        ([Order(day=DAY)], list[Order]),
        (Rush(day=DAY), Order),
        (Order(day=DAY), ANY),
        (Point(1), ANY),
        (b"\xff\x00", bytes),
        ((1, "a"), tuple[int, str]),
        ((1, "a"), ANY),
        ({1: DAY}, dict[int, date]),
        (DAY, ANY),
        (None, Order),
        ("5", int),
        (2**80, int),
        ("\ud800", str),
    ],
    ids=ascii,
)
def test_a_result_has_its_type_on_the_first_entry_and_on_a_replay(value, declared):
    text, form, first = results.encode(value, declared)
    replayed = results.decode(text, form, declared)
    assert first == replayed == value
    assert type(first) is type(replayed) is type(value)


@pytest.mark.parametrize("value", [object(), float("nan"), {"a": print}])
def test_a_result_that_is_not_json_is_refused(value):
    with pytest.raises(results.Unfit, match="not JSON"):
        results.encode(value, ANY)


class Login(BaseModel):
    token: SecretStr | None = None
    note: str = Field("", exclude=True)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([Login(token="x")], "SecretStr"),
        (Login(note="x"), "field note"),
        ({"a": b"\xff hunter22"}, "KEY"),
    ],
)
def test_a_result_that_json_would_spoil_or_disguise_is_refused(value, cause):
    mask = Mask(["KEY"], {"KEY": "hunter22"})
    results.require_storable([Login(), b"other"], mask)
    with pytest.raises(results.Unfit, match=cause):
        results.require_storable(value, mask)


def test_the_record_whose_method_is_an_effect_counts_as_an_argument():
    order = Order(day=DAY)
    assert arguments.given_to(order.model_dump, [1], is_external=True) == [order, 1]
    assert arguments.given_to(order.model_dump, [1], is_external=False) == [1]


def test_a_stored_class_name_causes_no_import():
    with pytest.raises(results.Unfit, match="which this code does not have"):
        results.decode("{}", "this:Anything", ANY)


def test_arguments_read_the_same_whatever_their_order_or_address():
    def text(tags, **named):
        given = arguments.given_to(
            partial(print, **named), [Order(day=DAY, tags=tags), object()], True
        )
        return arguments.as_text(given, Mask([], {}))

    assert (
        text({"a", "b", "c"}, x=1, y=2) == text({"c", "b", "a"}, y=2, x=1) != text({"a"}, x=1, y=2)
    )
    assert arguments.as_text([items := iter([1])], Mask([], {})) == '"<list_iterator>"'
    assert list(items) == [1]


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"headers": {"Retry-After": "7"}}, 7),
        (
            {"response": SimpleNamespace(headers={"retry-after-ms": "1500", "retry-after": "2"})},
            1.5,
        ),
        ({"headers": {"retry-after": lambda: formatdate(time.time() + 1000, usegmt=True)}}, 1000),
        ({"retry_after": 3}, 3),
        ({"headers": {"retry-after": "soon"}}, 0),
        ({"headers": {"retry-after": "nan"}}, 0),
    ],
)
def test_retry_after_is_found_on_an_error_or_its_cause(error, seconds):
    if headers := error.get("headers"):
        error = {"headers": {k: v() if callable(v) else v for k, v in headers.items()}}
    vars(cause := Exception()).update(error)
    (outer := Exception()).__cause__ = cause
    assert backoff.retry_after(outer) == pytest.approx(seconds, rel=0.05)


SECRETS = {"KEY": 'line one is long "1"\n' + "k" * 20 + "0123456789abcdefXYZ", "PIN": "4711"}
_PIECES = [*SECRETS.values(), SECRETS["KEY"].replace("\n", "  "), SECRETS["KEY"].split("\n")[1]]
_PIECES += [json.dumps(SECRETS["KEY"]), repr(SECRETS["KEY"]), "***", "\\", "\\u002a" * 3, " ", "é"]
_TEXTS = st.lists(st.sampled_from(_PIECES), max_size=5).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.recursive(_TEXTS | st.sampled_from([4711, 47110, None]), st.lists, max_leaves=4), _TEXTS)
def test_a_sealed_result_has_no_secret_and_comes_back_whole(value, key):
    mask, content = Mask(list(SECRETS), SECRETS), json.dumps({key: value}).encode()
    sealed = seal(content, mask)
    assert b"0123456789abcdef" not in sealed
    assert not mask.data(json.loads(readable(sealed)))[1]
    assert json.loads(unseal(sealed, SECRETS, "It")) == {key: value}


def test_a_replay_refuses_a_secret_that_has_changed():
    sealed = seal(json.dumps(SECRETS["KEY"]).encode(), Mask(["KEY"], SECRETS))
    with pytest.raises(Refused, match="held the secret KEY"):
        unseal(sealed, {"KEY": SECRETS["KEY"].lower()}, "It")


def done(name, key, digest="", effect="none", **fields):
    return Written(name, "done", {"key": key, "digest": digest, "effect": effect, **fields})


def test_a_step_is_found_by_its_key_and_arguments_and_then_by_how_often():
    journal = Journal([done("a", "a", "1"), done("a#2", "a", "2"), done("a#3", "a", "1")])
    matching = Matching(journal, "task")
    places = [matching.take(("step", "a", digest)) for digest in "2111"]
    assert [(p.name, bool(p.record)) for p in places] == [
        ("a#2", True),
        ("a", True),
        ("a#3", True),
        ("a#4", False),
    ]
    assert len({place.id for place in places}) == 4


def test_only_after_a_difference_does_an_unused_effect_stand_in_the_way():
    records = [done("pay", "pay", effect="external")]
    for more, obstacle in (([], None), ([done("look", "look", differs=True)], "pay")):
        matching = Matching(Journal([*records, *more]), "task")
        found = matching.obstacle(matching.take(("step", "refund", "")), is_external=True)
        assert (found and found.name) == obstacle


def test_a_checkpoint_stands_for_the_effects_before_it():
    paid = [done(name, name, effect="external") for name in ("early", "late")]
    journal = Journal([paid[0], done("state", "state"), paid[1], done("x", "x", differs=True)])
    (matching := Matching(journal, "task")).pass_over_earlier(journal.steps["state"])
    assert matching.obstacle(matching.take(("step", "new", "")), is_external=True).name == "late"


def test_a_task_may_have_a_hundred_thousand_steps_and_no_more_than_its_limit():
    matching = Matching(Journal(), "task")
    assert MAX_STEPS >= 100_000
    matching._names = set(map(str, range(MAX_STEPS - 1)))
    matching.take(("step", "last", ""))
    with pytest.raises(TooLarge, match="'more' would be one more"):
        matching.take(("step", "more", ""))


def suspending(wait, has_signal=False, budget=None, run=None, **stored):
    task = record(state="running", waits=json.dumps([wait]), **stored)
    halt = Halt("wait", "", waits=[wait.name], budget=budget)
    change = change_of(task, **run or {})
    leases.finish(change, LEASE, [Report(task="a", outcome="suspended", halt=halt)], has_signal)
    return moves(change)[0][2], change.tasks["a"]


ASK = waits.Wait("w", "ask", None, None, "?")
CALL = ASK._replace(kind="call", text="a.w")


@pytest.mark.parametrize(
    ("wait", "more", "state"),
    [
        (ASK, {}, "suspended"),
        (ASK._replace(ending=("done", None, "")), {}, "ready"),
        (ASK._replace(due=NOW), {}, "ready"),
        (ASK._replace(kind="wait_for"), {"has_signal": True}, "ready"),
        (CALL, {"calls": ("a.w",), "calls_left": (1,)}, "suspended"),
        (CALL, {"calls": ("a.w",), "calls_left": (0,)}, "ready"),
        (ASK, {"budget": 0}, "suspended"),
        (ASK, {"budget": 0, "run": {"raises": 1}}, "ready"),
        (ASK, {"open_effects": ("pay",)}, "recovering"),
        (ASK, {"called_off": True}, "cancelled"),
        (ASK, {"run": {"cancel": True}}, "cancelled"),
        (ASK, {"review": "suspect"}, "verifying"),
    ],
)
def test_what_came_while_a_task_was_suspending_is_not_lost(wait, more, state):
    assert suspending(wait, **more)[0] == state


def test_a_suspended_task_wakes_at_its_first_time_and_spends_no_retry():
    _, task = suspending(ASK._replace(due=NOW + 9000), written={"deadline": 5}, began=NOW - 1000)
    assert (task.alarm, task.lease, task.failures, task.expects) == (NOW + 4000, None, 0, False)
    assert suspending(ASK._replace(kind="sleep", due=NOW + 9000))[1].expects


async def _items(queue):
    yield await queue.get()


async def _iterating():
    return [item async for item in _items(asyncio.Queue())]


async def _grouped(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.wait([work]))


@pytest.mark.parametrize(
    ("branch", "found"),
    [
        (lambda parked: asyncio.gather(parked), "STILL"),
        (lambda parked: asyncio.shield(parked), "STILL"),
        (lambda parked: _grouped(parked), "STILL"),
        (lambda _: _iterating(), "STILL"),
        (lambda _: asyncio.sleep(60), "UNKNOWN"),
        (lambda _: asyncio.Future(), "UNKNOWN"),
    ],
)
def test_a_task_that_only_waits_for_others_is_told_from_one_that_may_be_working(branch, found):
    async def look():
        async def other():
            await branch(parked)

        parked = asyncio.create_task(asyncio.sleep(60))
        kept = asyncio.create_task(other())
        for _ in range(5):
            await asyncio.sleep(0)
        return stillness.of_tasks({parked}, asyncio.all_tasks() - {asyncio.current_task()} | {kept})

    assert asyncio.run(look()).name == found
