"""Routes that read tasks, and carry an operator's rulings on them."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from agenttrace.api.access import Caller, Operator, Viewer
from agenttrace.api.archived import BringingBack
from agenttrace.api.requests import Body, Limit, Repeatable, Seq
from agenttrace.api.values import mask_of, stored_value
from agenttrace.errors import Refused
from agenttrace.graph.machine import commands
from agenttrace.graph.machine.records import Invalidation, Request, Ruling
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.store.leases.journal import effect_key
from agenttrace.plan.fields import Text
from agenttrace.states import TaskState
from agenttrace.views.runs import Moved, OutputPage, TaskPage, TaskView

LOG_BYTES_A_PIECE = 1 << 20

router = APIRouter(prefix="/runs/{run}", tags=["tasks"], route_class=BringingBack)


class Order(Repeatable):
    attempt: int | None = None
    """The task's latest attempt as the operator saw it. If there is a later one, it is refused."""
    seq: int | None = None
    """Its `seq` in the run's `attention`. If the task has moved since, it is refused."""


class Rejection(Order):
    reason: Text = Field(default="", max_length=1000)


class RetryOptions(Body):
    again: bool = False
    """Repeat an external effect that may have happened."""
    accept_protected: bool = False
    """Take the protected files as they are now for the new baseline."""


class Retry(Order, RetryOptions):
    from_step: Text | None = None
    """Forget the safe steps from this one on, and with `again` the external ones too."""


class RetryFailed(Repeatable, RetryOptions):
    seq: int | None = None
    """The run's last event as the operator saw it. Tasks that failed later are left alone."""


class Resolution(Order):
    done: bool
    """Whether the effect happened."""
    key: Text | None = None
    """Which of the task's steps or `once` effects this is about."""
    result: Any = None
    """What the effect, or without a key the task, would have returned."""


@router.get("/tasks")
def list_tasks(
    caller: Viewer,
    run: str,
    state: TaskState | None = None,
    at: int | None = None,
    after: Annotated[int, Query(ge=-1, lt=2**53)] = -1,
    limit: Limit = 200,
) -> TaskPage:
    return caller.read(run, lambda memory: memory.history.tasks(run, state, after, limit, at))


@router.get("/tasks/{task}")
def get_task(caller: Viewer, run: str, task: str) -> TaskView:
    return caller.read(run, lambda memory: memory.history.task(run, task))


@router.get("/tasks/{task}/definition")
def get_definition(caller: Viewer, run: str, task: str) -> dict[str, Any]:
    """The task as it will run, with the plan's defaults filled in."""
    return caller.read(run, lambda memory: memory.history.definition(run, task))


@router.get("/tasks/{task}/result")
def get_result(caller: Viewer, run: str, task: str) -> Response:
    return Response(
        caller.read(run, lambda memory: memory.outputs.result(run, task)),
        media_type="application/json",
    )


@router.get("/tasks/{task}/outputs")
def list_outputs(
    caller: Viewer,
    run: str,
    task: str,
    attempt: int | None = None,
    after: Seq = 0,
    limit: Limit = 1000,
) -> OutputPage:
    """All outputs of an attempt, by default the last verified. The first 1,000 are artifacts."""
    return caller.read(run, lambda memory: memory.outputs.files(run, task, attempt, after, limit))


@router.get("/tasks/{task}/log", response_class=Response)
def get_log(
    caller: Viewer,
    run: str,
    task: str,
    attempt: Annotated[int | None, Query(ge=1)] = None,
    check: Annotated[int | None, Query(ge=0)] = None,
    offset: Seq = 0,
    tail: Annotated[int | None, Query(ge=1, lt=LOG_BYTES_A_PIECE)] = None,
) -> Response:
    """A piece of an attempt's output, or of one of its checks'. `X-Last` says that none follows.

    With `tail`, the piece is that many bytes from the end. `X-Offset` says where it begins.
    The check 0 stands for all that are under way.
    """
    start = -tail if tail else offset
    piece = caller.read(
        run, lambda memory: memory.outputs.log(run, task, attempt, check, start, LOG_BYTES_A_PIECE)
    )
    headers = {
        "X-Attempt": str(piece.attempt),
        "X-Last": str(piece.is_last).lower(),
        "X-Offset": str(piece.offset),
    }
    return Response(piece.content, headers=headers, media_type="application/octet-stream")


@router.post("/tasks/{task}/approve")
def approve_task(caller: Operator, run: str, task: str, order: Order | None = None) -> Moved:
    return rule(caller, run, task, commands.approve, order or Order())


@router.post("/tasks/{task}/reject")
def reject_task(caller: Operator, run: str, task: str, order: Rejection | None = None) -> Moved:
    order = order or Rejection()
    return rule(caller, run, task, partial(commands.reject, reason=order.reason), order)


@router.post("/tasks/{task}/retry")
def retry_task(caller: Operator, run: str, task: str, order: Retry | None = None) -> Moved:
    order = order or Retry()

    def command(seen: TaskRecord) -> Ruling | Invalidation:
        step = order.from_step and caller.memory.steps.step_named(seen, order.from_step)
        return commands.retry(seen, order.again, order.accept_protected, step)

    return rule(caller, run, task, command, order)


@router.post("/tasks/{task}/resolve")
def resolve_task(caller: Operator, run: str, task: str, order: Resolution) -> Moved:
    record, result = caller.memory.graph.run(run), None
    if order.result is not None:
        if not order.done:
            raise Refused("Only an effect that happened has a result.")
        mask = mask_of(caller, record.secrets)
        result = caller.memory.blobs.put(stored_value(caller, record.key, order.result, mask))
    command = partial(commands.resolve, done=order.done, result=result)
    if order.key is not None:
        key = effect_key(record.key, order.key)
        command = partial(commands.resolve_effect, name=order.key, key=key, **command.keywords)
    return rule(caller, run, task, command, order)


@router.post("/retry")
def retry_failed(caller: Operator, run: str, order: RetryFailed | None = None) -> Moved:
    order = order or RetryFailed()
    by = Request(order.request, caller.name)
    command = partial(commands.retry, again=order.again, accept_protected=order.accept_protected)
    moved = caller.memory.control.rule_failed(run, command, order.seq, by)
    caller.ring()
    return moved


def rule(caller: Caller, run: str, task: str, command: commands.Command, order: Order) -> Moved:
    by = Request(order.request, caller.name)
    moved = caller.memory.control.rule(run, task, command, order.attempt, by, order.seq)
    caller.ring()
    return moved
