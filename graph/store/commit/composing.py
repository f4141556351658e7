"""The one write that moves tasks. Its query is put together from the parts that a change needs."""

import json
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import batched, groupby
from typing import Any

from agenttrace.graph.database import queries
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine.change import DEFAULTS, Change, NewEvent
from agenttrace.graph.machine.snapshot import TaskRecord
from agenttrace.graph.machine.table import UNSETTLED, run_rules
from agenttrace.states import MET, MET_IF_OPTIONAL, MOVING, SETTLED, RunState, TaskState
from agenttrace.text.keys import key_of
from agenttrace.tools.steps.journal import Written

EVENTS_A_NODE = 500  # at most; part of the stored format
RECORDS_A_PAGE = 500  # of a journal; so is this
MAX_FREED = 100  # that a commit names
MERGE_ONE_IN = 64  # commits: see events.cypher
STATES = list(TaskState)

# The files in `commit/`, in the order in which they run. The guards come first, and write nothing.
# A SET that follows a CREATE is slow, so the parts that create come early.
_PARTS = [
    *("if_run", "if_tasks", "if_room", "if_lapsed", "if_open", "if_approved", "if_no_signal"),
    *("if_new_signal", "if_unread", "records", "events", "turn", "draft", "origin", "new_tasks"),
    *("new_values", "called", "new_marking", "new_attempt", "start_evidence", "attempt", "failure"),
    *("verification", "artifact", "decision", "stale", "take", "release", "new_repair", "score"),
    *("no_needs", "tasks", "no_attempt", "run", "counts", "expecting", "read_signal", "signal"),
    *("budget", "call_off", "children", "needs", "skipped", "dependents"),
    *("undo_on_failure", "run_state"),
]
_MAY_LOSE_ROWS = {"start_evidence", "decision", "stale", "take", "release", "new_repair", "score"}
_MAY_LOSE_ROWS |= {"no_needs", "no_attempt", "skipped"}
_WAKING = {"signal", "budget", "call_off", "children"}
_FLAGS = ("uid", "cancel", "pause", "marking", "exhausted", "undo", "successor", "crossings")
_TIMES = {"alarm", "began", "woken", "expires"}
# These come as offsets, so that only the database's clock and its numbers count.
_OFFSETS = {"seq": "r.seq"} | dict.fromkeys(_TIMES, "now")
_FREED = f"[t IN freed[..{MAX_FREED}] | [CASE WHEN t.attempts = 0 THEN t.queue END, t.key]]"
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def places(*states: TaskState) -> list[int]:
    """Where a run's list of counts has these."""
    return sorted(map(STATES.index, states))


CONSTANTS = {
    "states": Plain(STATES),
    "waiting": STATES.index(TaskState.WAITING),
    "failed": STATES.index(TaskState.FAILED),
    "met": sorted(MET),
    "met_if_optional": sorted(MET_IF_OPTIONAL),
    "pack": EVENTS_A_NODE,
    "page": RECORDS_A_PAGE,
    "ready": STATES.index(TaskState.READY),
    "suspended": STATES.index(TaskState.SUSPENDED),
    "settled": sorted(SETTLED),
    "unsettled": Plain(places(*UNSETTLED)),
}


def new_version() -> int:
    return int.from_bytes(os.urandom(7))


def journal_of(task: TaskRecord) -> str:
    """With a page's number, the key of that page."""
    return key_of("journal", task.key, str(task.generation)) + "."


def record_row(record: Written) -> Row:
    fields = _compact(record.fields)
    return {"kind": record.event, "name": record.name, "fields": fields, "result": record.result}


def compose(change: Change) -> tuple[str, Row]:
    """The query and its parameters. It returns a row if its guards held."""
    counts, excused, expecting = change.close()
    run, values = change.run, dict[tuple[tuple[str, Hashable], ...], int]()

    def place(fields: Mapping[str, Hashable]) -> int:
        """The tasks of a batch mostly get the same values, which are then sent and parsed once."""
        return values.setdefault(tuple(fields.items()), len(values))

    was = {name: getattr(run, name) for name in _FLAGS} | change.run_was
    params: Row = {
        "run": run.key,
        "run_was": {name: "" if value is None else value for name, value in was.items()},
        "run_values": change.run_values,
        "actor": change.actor,
        "version": new_version(),
        "needs": change.needs,
        "events": list(_event_nodes(change.events)),
        "happened": len(change.events),
        "counts": Plain(map(counts.__getitem__, STATES)),
        "excused": excused,
        "tasks": Plain(_task_row(change, task, place) for task in change.tasks.values()),
    }
    if change.records:
        task = change.records[0][0]
        params |= {"writer": task.node, "journal": journal_of(task)}
        params["records"] = [record_row(record) for _, record in change.records]
    params["expecting"] = expecting
    params["merges"] = params["version"] % MERGE_ONE_IN == 0
    offsets = frozenset(n for row in values for n, v in row if n in _OFFSETS and v is not None)
    for part, rows in change.rows.items():
        params[part] = Plain((node, place(fields)) for node, fields in rows)
    for given in change.parts.values():
        params |= given
    flags = was | {"state": run.state, "undo_ends": run.undo_ends} | change.run_values
    may_change_state = flags["state"] in RunState and (
        any((change.run_values, excused, expecting, run.exhausted))
        or any(n for s, n in counts.items() if s not in MOVING)
        or not _WAKING.isdisjoint([*change.parts, *change.rows])
    )
    if may_change_state:
        params["rules"] = _rules(flags)
    is_over = flags["undo"] or flags["cancel"]
    if may_be_undone := may_change_state and run.undoes_on_failure and not is_over:
        params["rules"] = Plain(
            (RunState.RUNNING if state is RunState.FAILED else state, *rest)
            for state, *rest in params["rules"]
        )
    needed = {
        "if_run": True,
        "if_tasks": change.tasks,
        "tasks": change.tasks,
        "run": change.run_values,
        "events": change.events,
        "counts": change.events,
        "records": change.records,
        "expecting": expecting,
        "needs": change.needs,
        "undo_on_failure": may_be_undone,
        "run_state": may_change_state,
    }
    parts = frozenset([*change.parts, *change.rows, *filter(needed.get, needed)])
    params["values"] = list(map(dict, values))
    return _query(parts, frozenset([*change.rows, "tasks"]), offsets), params


def _rules(flags: Row) -> Plain:
    undoing = {"undo": flags["undo"], "undo_ends": flags["undo_ends"]}
    rules = run_rules(paused=flags["pause"], cancelled=flags["cancel"], **undoing)
    return Plain((state, places(*absent), only_if) for state, absent, only_if in rules)


@cache
def _query(parts: frozenset[str], with_rows: frozenset[str], offsets: frozenset[str]) -> str:
    query = ""
    for part in sorted(parts, key=_PARTS.index):
        text = queries.load(f"commit/{part}")
        for name in sorted(offsets) if part == "tasks" else ():
            new = f"{_OFFSETS[name]} + v.{name}"
            text += f", t.{name} = CASE WHEN '{name}' IN keys(v) THEN {new} ELSE t.{name} END"
        if part in with_rows and f"${part}" not in text:
            # Such a part runs for each node t in its rows, with the values v.
            text = (
                f"UNWIND ${part} AS row MATCH (t) WHERE ID(t) = row[0] "
                f"WITH r, now, t, $values[row[1]] AS v {text}"
            )
            if part in _MAY_LOSE_ROWS:  # and the later parts must still run
                text = f"CALL {{ WITH r, now {text} RETURN count(*) AS ran }}"
            else:
                text += " WITH r, now, count(*) AS done"
        query += f" {text}"
        # Each clause costs time, so no WITH is spare. After a CALL it hides the names inside.
        is_clean = text.endswith(" AS done") or part in ("if_run", "if_tasks")
        if not is_clean and part not in ("dependents", "undo_on_failure", "run_state"):
            query += " WITH r, now"
    return f"{query} RETURN {_FREED if 'dependents' in parts else '[]'} AS freed"


def _task_row(change: Change, task: TaskRecord, place: Callable[[Row], int]) -> tuple[Any, ...]:
    changed = change.edits(task)
    for name, value in changed.items():
        if value == DEFAULTS[name]:
            changed[name] = None
        elif name in _TIMES:
            changed[name] = value - change.now
    effects = None
    if task.key in change.moved:
        changed["seq"], effects = 1, len(change.snapshot.tasks[task.key].open_effects)
    return task.node, place(changed), task.version, effects


def _event_nodes(events: Sequence[NewEvent]) -> Iterator[Row]:
    """Like events in a row share a node, which has a list for each value that differs."""
    number = 1
    for _, alike in groupby(events, _likeness):
        for pack in batched(alike, EVENTS_A_NODE):
            node = {name: value for name, value in pack[0]._asdict().items() if value is not None}
            if len(pack) > 1 or pack[0].kind == "added":
                del node["task"]
                node["tasks"] = Plain(event.task for event in pack)
                for name in node.keys() & {"to", "detail"}:
                    if len(set(column := [getattr(event, name) for event in pack])) > 1:
                        node[name] = Plain(column)
            yield node | {"number": number}
            number += len(pack)


def _likeness(event: NewEvent) -> tuple[Any, ...]:
    return *event[1:3], *event[4:7], event.task is None, event.to is None, event.detail is None
