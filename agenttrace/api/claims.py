"""Routes for outside agents. Each that names a claim renews it, and answers 410 once it is lost."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from agenttrace.api.access import Agent, Caller, Viewer
from agenttrace.api.archived import BringingBack
from agenttrace.api.assignments import assignment, is_stand_in, take_snapshot
from agenttrace.api.requests import Body, Repeatable
from agenttrace.api.values import mask_of, stored_value
from agenttrace.errors import ClaimLost, Conflict, Refused
from agenttrace.graph.blobs.values import EXCERPT_BYTES
from agenttrace.graph.machine.records import Failure, Lease, Place, Report
from agenttrace.graph.memory import briefing
from agenttrace.graph.memory.signatures import ESCAPES
from agenttrace.graph.store.leases.agents import Unclaimed, claim_id, lapses_at
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.plan.fields import Duration, FilledText, Id, Text
from agenttrace.plan.models import MIN_LEASE_SECONDS
from agenttrace.plan.spec import AGENT_LEASE_SECONDS
from agenttrace.states import SETTLED, Category, Outcome, RunState
from agenttrace.text.keys import key_of
from agenttrace.text.masking import Mask
from agenttrace.tools.context import MAX_NOTE_CHARACTERS
from agenttrace.views.claims import Assignment, Brief, Briefs, ClaimView, OnceAnswer

RENEWED_LEASE_SECONDS = 30.0  # it only says how soon a dead agent is noticed
MAX_LOG_CHARACTERS = 1 << 20

router = APIRouter(tags=["agents"], route_class=BringingBack)

Words = Annotated[FilledText, Field(max_length=MAX_NOTE_CHARACTERS)]


class Wanted(Repeatable):
    agent: FilledText = Field(max_length=200)
    task: Id | None = None
    lease: Annotated[Duration, Field(ge=MIN_LEASE_SECONDS)] | None = None
    renewed: bool = False
    """Something renews it for the agent, so by default the lease is short."""
    cwd: FilledText | None = None
    """An absolute path that stands in for the workspace, such as a git worktree."""
    take_over: bool = False
    """End this agent name's earlier claim, and take its task."""


class Again(Repeatable):
    lease: Annotated[Duration, Field(ge=MIN_LEASE_SECONDS)] | None = None


class Remark(Repeatable):
    text: Words
    fact: bool = False
    until: Duration | None = None


class Value(Body):
    masked: list[Id] = Field(default_factory=list, max_length=100)
    """The secrets in whose place the sender has put `***`."""


class Progress(Value):
    checkpoint: Any


class EffectStart(Repeatable):
    key: Text
    awaited: bool = False
    """Kept for whoever finds the effect done. The same request may say it later."""


class EffectEnd(Value):
    key: Text
    result: Any = None


class Ending(Body):
    log: str = Field(default="", max_length=MAX_LOG_CHARACTERS)


class Work(Ending, Value):
    result: Any = None


class Surrender(Ending):
    text: Words


class Return(Ending):
    later: Duration | None = None
    """Nothing was done, and the task is not to be claimed again for this long."""


@router.get("/runs/{run}/brief")
def get_brief(
    caller: Viewer,
    run: str,
    max_chars: Annotated[
        int, Query(ge=briefing.MIN_CHARACTERS, le=1_000_000)
    ] = briefing.DEFAULT_CHARACTERS,
) -> Brief:
    status = caller.status(run)
    return caller.read(run, lambda memory: briefing.brief(memory, status, max_chars))


@router.get("/briefs")
def list_briefs(caller: Viewer, folder: FilledText | None = None) -> Briefs:
    """Of the latest few unfinished runs with tasks for agents. `folder` picks a project."""
    return Briefs(briefs=briefing.unfinished(caller.memory, caller.members, folder))


@router.post("/runs/{run}/claim")
def claim_task(caller: Agent, run: str, wanted: Wanted) -> Assignment:
    record = caller.memory.graph.run(run)
    place = _place(caller, wanted.cwd, record) if wanted.cwd else None
    return _claim(caller, record, wanted, place)


@router.post("/claims/{claim}/again")
def claim_again(caller: Agent, claim: str, wish: Again | None = None) -> Assignment:
    """Claims its task for the same agent and folder, unless another attempt has followed it."""
    wish, graph = wish or Again(), caller.memory.graph
    lease, view = caller.memory.agents.find(claim)
    task = graph.task(record := graph.run(view.run), view.task)
    wanted = Wanted(agent=lease.actor, task=view.task, lease=wish.lease, request=wish.request)
    is_repeated = task.lease == key_of(wanted.agent, wanted.request)
    if task.attempt.number != view.attempt and not is_repeated:
        raise ClaimLost(f"Task {view.task} has been claimed since, by {task.attempt.agent}.")
    place = Place(task.attempt.cwd, task.attempt.confined) if task.attempt.cwd else None
    if place:  # it gets no more rights than the earlier claim had, nor than this caller has
        own = _place(caller, place.cwd, record)
        place = (
            own if place.confined is None else Place(own.cwd, place.confined or bool(own.confined))
        )
    return _claim(caller, record, wanted, place)


@router.get("/claims/{claim}/assignment")
def get_assignment(caller: Agent, claim: str) -> Assignment:
    """What `claim` gave, with the notes and the checkpoint as they are now."""
    lease, _ = caller.memory.agents.find(claim)
    return assignment(caller.memory, lease, caller.memory.agents.hold(lease))


def _place(caller: Caller, folder: str, run: RunRecord) -> Place:
    cwd = caller.check_folder(folder)
    return Place(cwd, None if caller.shell else not is_stand_in(cwd, run.workspace))


def _claim(caller: Caller, record: RunRecord, wanted: Wanted, place: Place | None) -> Assignment:
    memory, run = caller.memory, record.id
    named = memory.graph.task(record, wanted.task) if wanted.task else None
    if named and not named.spec.agent:
        raise Conflict(f"Task {wanted.task} is for the fleet's executors, not for an agent.")
    won = memory.agents.claim(
        record,
        wanted.agent,
        wanted.request,
        task=wanted.task,
        seconds=wanted.lease,
        default_seconds=RENEWED_LEASE_SECONDS if wanted.renewed else AGENT_LEASE_SECONDS,
        place=place,
        take_over=wanted.take_over,
    )
    caller.ring()
    if isinstance(won, Unclaimed):
        now = memory.graph.task(record, named.id) if named else None  # another may just have won
        return Assignment(
            holder=now.holder if now else None,
            held_until=lapses_at(now) if now else None,
            run=run,
            run_state=RunState(memory.graph.run(run).state),
            soon=won.soon,
            task=won.taken_over,
            ended=bool(named and named.state in SETTLED),
        )
    for name in mask_of(caller, won[1].run.secrets).missing:
        rest = "so it is masked only by an agent that has it too."
        memory.graph.warn(record.key, f"The API has no variable {name}, ", rest)
    take_snapshot(memory, *won, caller.backend.store.settings)
    memory.graph.record_under(won[0], won[1].key, "hand_off")
    return assignment(memory, *won)


@router.get("/claims/{claim}")
def get_claim(caller: Agent, claim: str) -> ClaimView:
    return caller.memory.agents.find(claim)[1]


@router.post("/claims/{claim}/renew")
def renew_claim(caller: Agent, claim: str) -> ClaimView:
    lease, view = caller.memory.agents.find(claim)
    caller.memory.agents.hold(lease)
    return view


@router.post("/claims/{claim}/note")
def add_note(caller: Agent, claim: str, remark: Remark) -> ClaimView:
    if remark.until is not None and not remark.fact:
        raise Refused("Only a fact holds for a time.")
    lease, mask = _held(caller, claim)
    for_ms = None if remark.until is None else round(remark.until * 1000)
    kind, text = "fact" if remark.fact else "note", mask.text(remark.text)
    journal = caller.memory.journal
    journal.remember(lease, lease.tasks[0], remark.request, text, kind=kind, for_ms=for_ms)
    return renew_claim(caller, claim)


@router.post("/claims/{claim}/save")
def save_checkpoint(caller: Agent, claim: str, progress: Progress) -> ClaimView:
    lease, mask = _held(caller, claim)
    saved = caller.memory.blobs.put(
        stored_value(caller, lease.run, progress.checkpoint, mask, progress.masked)
    )
    caller.memory.journal.save(lease, lease.tasks[0], saved)
    return renew_claim(caller, claim)


@router.post("/claims/{claim}/once/begin")
def begin_effect(caller: Agent, claim: str, effect: EffectStart) -> OnceAnswer:
    """Answers 423 if the effect was begun and never ended."""
    lease, mask = _held(caller, claim)
    key = mask.text(effect.key)
    return caller.memory.journal.begin(lease, lease.tasks[0], key, effect.request, effect.awaited)


@router.post("/claims/{claim}/once/end")
def end_effect(caller: Agent, claim: str, effect: EffectEnd) -> OnceAnswer:
    lease, mask = _held(caller, claim)
    result = stored_value(caller, lease.run, effect.result, mask, effect.masked)
    caller.memory.journal.end(lease, lease.tasks[0], mask.text(effect.key), result)
    return OnceAnswer(run=False, result=json.loads(result))


@router.post("/claims/{claim}/submit")
def submit_work(caller: Agent, claim: str, work: Work | None = None) -> ClaimView:
    """Starts verification. `verified` stays null until the verifier has had its say."""
    work = work or Work()
    return _end(caller, claim, Outcome.SUCCEEDED, work.log, work=work)


@router.post("/claims/{claim}/fail")
def fail_claim(caller: Agent, claim: str, surrender: Surrender) -> ClaimView:
    return _end(caller, claim, Outcome.FAILED, surrender.log, reason=surrender.text)


@router.post("/claims/{claim}/unclaim")
def unclaim_task(caller: Agent, claim: str, given: Return | None = None) -> ClaimView:
    """Spends no retry."""
    given = given or Return()
    outcome = Outcome.UNCLAIMED if given.later is None else Outcome.DEFERRED
    return _end(caller, claim, outcome, given.log, later=given.later)


def _masked(caller: Caller, claim: str) -> tuple[Lease, Mask]:
    lease, view = caller.memory.agents.find(claim)
    return lease, mask_of(caller, view.secrets)


def _held(caller: Caller, claim: str) -> tuple[Lease, Mask]:
    lease, mask = _masked(caller, claim)
    caller.memory.agents.hold(lease)
    return lease, mask


def _end(
    caller: Caller,
    claim: str,
    outcome: Outcome,
    log: str,
    work: Work | None = None,
    reason: str = "",
    later: float | None = None,
) -> ClaimView:
    (lease, mask), blobs = _masked(caller, claim), caller.memory.blobs
    log, result = mask.text(log), None
    if work and work.result is not None:
        result = blobs.put(stored_value(caller, lease.run, work.result, mask, work.masked))
    report = Report(
        task=lease.tasks[0],
        outcome=outcome,
        result=result,
        log=blobs.put(log.encode(errors="replace")) if log else None,
        later_ms=None if later is None else round(later * 1000),
    )
    if reason:
        message, excerpt = (mask.text(ESCAPES.sub("", text)) for text in (reason, log))
        excerpt = excerpt[-EXCERPT_BYTES:]
        report.failure = Failure(category=Category.GAVE_UP, message=message, excerpt=excerpt)
    view = caller.memory.agents.end(claim_id(lease), report)
    caller.ring()
    return view
