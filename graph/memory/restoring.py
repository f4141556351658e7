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
    """Returns how many runs it paused, and how many tasks it made uncertain."""
    _end_leases(memory)
    paused = uncertain = 0
    for run in memory.feed.runs(since_ms=2**62).runs:
        if run.state in ENDED or run.cancel:
            continue
        memory.control.set_paused(run.id, True, ACTOR)
        # By the clock, so that restoring one backup twice gives no fence twice.
        memory.graph.write("raise_fences", run=run.key, by=_fence_gap(run.updated))
        doubts = list(map(_doubt, memory.graph.read("restored_tasks", run=run.key)))
        for items in batched(doubts, CHUNK_TASKS):
            memory.graph.record(
                "doubt_restored", run=run.key, actor=ACTOR, items=items, request=new_id()
            )
        paused, uncertain = paused + 1, uncertain + len(doubts)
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
    return Ruling(
        task=task["key"],
        kind="doubt" if task["state"] in IN_FLIGHT else "presumed",
        to=TaskState.UNCERTAIN,
        reason=REASON,
        # Saying that it has not run since is no approval, least of all to repeat a stale effect.
        asks=task["asks"] or ("repeat" if task["is_stale"] else None),
    ).as_item()
