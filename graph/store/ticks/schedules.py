"""Keeps schedules, and gives each tick its one run.

A tick is first taken in one guarded write, and then submitted under an id that follows from it.
So whoever finds it taken can submit it again, and there is still one run.
"""

import logging
from collections.abc import Callable
from typing import Any

from agenttrace.errors import Conflict, NotFound, Refused
from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine import ticks
from agenttrace.graph.machine.ticks import ScheduleRecord, Timing
from agenttrace.graph.store.carried.cargoes import specs_in
from agenttrace.graph.store.commit.composing import new_version
from agenttrace.graph.store.runs.submitting import settle
from agenttrace.graph.store.tenant import Subject
from agenttrace.model import Model
from agenttrace.plan.fields import MAX_SECONDS
from agenttrace.plan.models import Plan
from agenttrace.plan.tools import Catalog, ToolSpec
from agenttrace.plan.trust import Trust
from agenttrace.states import ENDED
from agenttrace.text.keys import digest_of, key_of
from agenttrace.views.schedules import SchedulePage, ScheduleView

DUE_A_READ = 500
MAX_ERROR_CHARACTERS = 1000

log = logging.getLogger(__name__)


class Content(Model):
    """What each of a schedule's runs is made from."""

    plan: Plan
    params: dict[str, Any]
    tools: dict[str, ToolSpec]
    """As they were, for a tick that comes while no worker has them."""


class Schedules(Subject):
    def add(self, id: str, content: Content, trust: Trust, **terms: Any) -> ScheduleView:
        """The same again counts once. `terms` are further properties of its record."""
        params = settle(content.plan, content.params, content.tools, trust).params
        now = self._read(id)["now"]
        (timing := Timing(terms["cron"], terms["zone"], terms["every_ms"], now)).check()
        what: tuple[Any, ...] = content.plan.as_written(), params, timing[:3]
        what += terms["overlap"], terms["workspace"]
        what += (terms["cargo"],) if terms.get("cargo") else ()
        first, stored = next(timing.after(now)), content.model_dump_json(exclude_unset=True)
        values = terms | {"id": id, "name": content.plan.name, "fingerprint": digest_of(what)}
        values |= {"plan": self.blobs.put(stored.encode()), "version": new_version(), "runs": 0}
        values |= {"shell": trust.shell, "operator": trust.operator, "paused": False}
        values |= {"created": now, "next": first, "due": first}
        self.graph.write("add_schedule", key=key_of(id), values=values)
        if (schedule := self.get(id)).fingerprint != values["fingerprint"]:
            raise Conflict(
                f"The schedule {id!r} exists with another plan or other terms. To replace it, "
                f"first: agenttrace schedule remove {id}"
            )
        return view_of(schedule)

    def find(self, id: str) -> ScheduleRecord | None:
        stored = self._read(id)["schedule"]
        return ScheduleRecord.model_validate(stored) if stored else None

    def get(self, id: str) -> ScheduleRecord:
        if not (schedule := self.find(id)):
            raise NotFound(f"There is no schedule {id!r}. `agenttrace schedule list` lists them.")
        return schedule

    def page(self, after: str, limit: int) -> SchedulePage:
        rows = self.graph.read("schedules", after=after, limit=limit)
        found = [view_of(ScheduleRecord.model_validate(row["schedule"])) for row in rows]
        return SchedulePage(schedules=found, next=found[-1].id if len(found) == limit else None)

    def set_paused(self, id: str, paused: bool) -> ScheduleView:
        while True:
            schedule, now = self.get(id), self._read(id)["now"]
            if self._change(schedule, ticks.pause(schedule, now, paused)):
                return view_of(self.get(id))

    def remove(self, id: str) -> ScheduleView:
        schedule = self.get(id)
        self.graph.write("remove_schedule", key=schedule.key)
        return view_of(schedule).model_copy(update={"next": None})

    def pause_restored(self) -> None:
        error = "It was restored from a backup, and paused."
        self.graph.write("pause_schedules", error=error, new_version=new_version())

    def any_active(self) -> bool:
        return bool(self.graph.read("due_schedules", horizon_ms=10 * MAX_SECONDS * 1000, limit=1))

    def due(self, limit: int = DUE_A_READ) -> list[Row]:
        return self.graph.read("due_schedules", horizon_ms=0, limit=limit)

    def tick(self, row: Row, catalog: Catalog, is_good: Callable[[str], bool]) -> None:
        """`is_good` says whether a token still holds."""
        schedule, now = ScheduleRecord.model_validate(row["schedule"]), row["now"]
        values: Row = {"due": now + ticks.SUBMIT_MS, "pending": schedule.pending}
        if not schedule.pending:
            last = self.graph.find_run(schedule.last_run) if schedule.last_run else None
            values = ticks.take_tick(schedule, now, bool(last and last.state not in ENDED))
        if not (self._change(schedule, values) and (tick := values.get("pending"))):
            return
        ending: Row = {"run": None, "error": None, "pauses": False}
        try:
            if schedule.token and not is_good(schedule.token):
                ending["pauses"] = True
                raise Refused("Its author's token was revoked. Remove it, and add it again.")
            self._submit(schedule, run_id := schedule.run_id(tick), catalog)
            ending["run"] = run_id
        except (Refused, ValueError) as refusal:
            log.warning("The schedule %s has started no run: %s", schedule.id, refusal)
            ending["error"] = str(refusal)[:MAX_ERROR_CHARACTERS]
        self.graph.write(
            "end_tick", key=schedule.key, tick=tick, new_version=new_version(), **ending
        )

    def _submit(self, schedule: ScheduleRecord, run_id: str, catalog: Catalog) -> None:
        content = Content.model_validate_json(self.blobs.get(schedule.plan))
        cargo = self.memory.trees.cargo(schedule.cargo) if schedule.cargo else None
        self.memory.plans.submit(
            content.plan,
            run_id=run_id,
            params=content.params,
            workspace=schedule.workspace,
            cargo=schedule.cargo,
            catalog={**content.tools, **catalog, **specs_in(cargo)},
            actor=f"schedule {schedule.id}",
            trust=Trust(schedule.shell, schedule.operator, self.memory.limits().refusal),
        )

    def _read(self, id: str) -> Row:
        return self.graph.read("schedule", key=key_of(id))[0]

    def _change(self, schedule: ScheduleRecord, values: Row) -> bool:
        versions = {"version": schedule.version, "new_version": new_version()}
        return bool(
            self.graph.write("change_schedule", key=schedule.key, values=values, **versions)
        )


def view_of(schedule: ScheduleRecord) -> ScheduleView:
    every = schedule.every_ms and schedule.every_ms / 1000
    shown = {
        "plan": schedule.name,
        "every": every,
        "next": None if schedule.paused else schedule.next,
    }
    return ScheduleView.model_validate(dict(schedule) | shown)
