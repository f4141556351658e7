"""Makes a restored graph safe to work on, although the world has moved on since its backup."""

import time
from collections import defaultdict
from itertools import batched

from agenttrace.graph.database import Row
from agenttrace.graph.keys import new_id
from agenttrace.graph.memory import Memory
from agenttrace.graph.memory.control import CHUNK_TASKS
from agenttrace.graph.memory.schedule import ALL
from agenttrace.graph.plan.fields import MAX_SECONDS
from agenttrace.graph.records import Lease, Ruling
from agenttrace.graph.states import ENDED, IN_FLIGHT, TaskState

ACTOR = "restore"
REASON = "it was restored from a backup, and may have run since that was taken"


def settle_restored(memory: Memory) -> tuple[int, int]:
    """Returns how many runs it paused, and how many of their tasks are uncertain."""
    _end_leases(memory)
    memory.staleness.finish_open(silent_ms=0)
    paused = uncertain = 0
    for run in memory.feed.runs(since_ms=0).runs:
        if run.cancel:
            continue
        has_ended, gap = run.state in ENDED, _fence_gap(run.updated)
        memory.graph.write(
            "guard_restored", run=run.key, gap=gap, has_ended=has_ended, reason=REASON
        )
        if has_ended:
            continue
        memory.control.set_paused(run.id, True, ACTOR)
        doubts = list(map(_doubt, memory.graph.read("restored_tasks", run=run.key)))
        for items in batched(doubts, CHUNK_TASKS):
            memory.graph.record("command", run=run.key, actor=ACTOR, items=items, request=new_id())
        paused += 1
        uncertain += memory.graph.run(run.id).count_by_state[TaskState.UNCERTAIN]
    return paused, uncertain


def _fence_gap(last_event_ms: int) -> int:
    """More claims than a task can have had since: one every 10 ms."""
    return max(0, round(time.time() * 1000) - last_event_ms) // 10 + 1000


def _end_leases(memory: Memory) -> None:
    held = defaultdict(list)
    for alarm in memory.schedule.alarms(MAX_SECONDS * 1000, ALL):
        if alarm.lease:
            held[alarm.run, alarm.lease].append(alarm.task)
    for (run, id), tasks in held.items():
        lease = Lease(id=id, tenant=memory.graph.tenant, run=run, tasks=tasks, actor=ACTOR)
        memory.leases.interrupt(lease, "it was under way when the backup was taken", charged=False)


def _doubt(task: Row) -> Row:
    """With an attempt under way the question is about that. Else it is about one since."""
    bound_for = task["bound_for"] or task["state"]
    if bound_for in (TaskState.WAITING, TaskState.HELD):
        bound_for = TaskState.READY
    return Ruling(
        task=task["key"],
        kind="doubt",
        to=TaskState.UNCERTAIN,
        reason=REASON,
        asks=task["asks"],
        changes={} if bound_for in IN_FLIGHT else {"restored_as": bound_for},
        seen=task["version"],
    ).as_item()
