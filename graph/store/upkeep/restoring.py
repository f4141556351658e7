"""Makes a restored graph safe to work on, although the world has moved on since its backup."""

import time
from collections import defaultdict
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING

from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.runs import doubt_restored
from agenttrace.graph.store.runs.control import CHUNK_TASKS
from agenttrace.graph.store.schedule.due import ALL
from agenttrace.graph.store.tenant import RunRecord
from agenttrace.plan.fields import MAX_SECONDS
from agenttrace.states import ENDED, TaskState
from agenttrace.text.keys import new_id

if TYPE_CHECKING:
    from agenttrace.graph.manager import Memory

ACTOR = "restore"


def settle_restored(memory: "Memory") -> tuple[int, int]:
    """Returns how many runs it paused, and how many of their tasks are uncertain."""
    _end_leases(memory)
    memory.schedules.pause_restored()
    memory.staleness.finish_open(silent_ms=0)
    paused = uncertain = 0
    for bounds in memory.graph.run_ranges():
        memory.graph.write("owe_settling", **bounds)
        for run in memory.graph.runs_in_memory(bounds):
            settle_run(memory, run)
            if not (run.cancel or run.state in ENDED):
                paused += 1
                uncertain += memory.graph.run(run.id).count_by_state[TaskState.UNCERTAIN]
    return paused, uncertain


def settle_run(memory: "Memory", run: RunRecord) -> None:
    has_ended = run.state in ENDED
    if not (has_ended or run.cancel):
        memory.control.set_paused(run.id, True, ACTOR)
    external = memory.graph.write("raise_fences", run=run.key, gap=_fence_gap(run.updated))
    for rows in batched([] if run.cancel else external, CHUNK_TASKS):
        rule = partial(doubt_restored, has_ended=has_ended, request=new_id())
        memory.graph.apply("command", run.key, [row["key"] for row in rows], ACTOR, rule)


def _fence_gap(last_event_ms: int) -> int:
    """More claims than a task can have had since: one every 10 ms."""
    return max(0, round(time.time() * 1000) - last_event_ms) // 10 + 1000


def _end_leases(memory: "Memory") -> None:
    held = defaultdict(list)
    for alarm in memory.schedule.alarms(MAX_SECONDS * 1000, ALL):
        if alarm.lease:
            held[alarm.run, alarm.lease].append(alarm.task)
    for (run, id), tasks in held.items():
        lease = Lease(id=id, tenant=memory.graph.tenant, run=run, tasks=tasks, actor=ACTOR)
        memory.leases.interrupt(lease, "it was under way when the backup was taken", charged=False)
