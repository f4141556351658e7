"""Which workers and coordinators are alive. One graph holds this for all tenants."""

import os
import socket
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from pydantic import ValidationError

from agenttrace.errors import PartAway
from agenttrace.graph.database.connection import Database, Graph, Row
from agenttrace.graph.database.formats import ROSTER_NAME
from agenttrace.graph.store.schedule.lanes import Member
from agenttrace.plan.tools import ToolSpec
from agenttrace.states import Role
from agenttrace.text.keys import key_of, new_id

HEARTBEAT_SECONDS = 2.0
SILENCE_MS = 10_000  # five missed heartbeats


def this_process(role: Role | Literal["coordinator"]) -> Member:
    pid = os.getpid()
    return Member(
        name=f"{role}-{pid}-{new_id()[:4]}", role=role, host=socket.gethostname(), pid=pid
    )


# A profile has the schemas of all tools, and every start and status reads them all.
_member_in = lru_cache(256)(Member.model_validate_json)


class Roster:
    def __init__(self, database: Database) -> None:
        self.graph = Graph(database, ROSTER_NAME)
        self._last_read: list[Row] | None = None

    def join(self, member: Member) -> None:
        self.graph.write("announce", key=key_of(member.name), profile=member.model_dump_json())
        replaced = [
            key_of(other.name)
            for other, alive in self._everyone()
            if not alive and (other.role, other.pool) == (member.role, member.pool)
        ]
        if replaced:
            self.graph.write("forget_members", keys=replaced)

    def beat(self, member: Member) -> None:
        if not self.graph.write("heartbeat", key=key_of(member.name), left=False):
            self.join(member)

    def leave(self, member: Member) -> None:
        self.graph.write("heartbeat", key=key_of(member.name), left=True)

    def forget_everyone(self) -> None:
        self.graph.write("forget_members", keys=[key_of(m.name) for m, _ in self._everyone()])

    def alive(self) -> list[Member]:
        return [member for member, alive in self._everyone() if alive]

    def silences(self) -> dict[str, float]:
        """By the key of each member: the seconds since its last heartbeat."""
        return {row["key"]: row["silent_ms"] / 1000 for row in self._rows()}

    def catalog(self) -> dict[str, ToolSpec]:
        """The tools of the live workers, and those that a pool had before it was scaled to zero."""
        everyone = self._everyone()
        known = [member for member, alive in everyone if alive]
        pools = {(member.role, member.pool) for member in known}
        for member, _ in everyone:
            if (member.role, member.pool) not in pools:
                pools.add((member.role, member.pool))
                known.append(member)
        return {name: tool for member in reversed(known) for name, tool in member.tools.items()}

    def _everyone(self) -> list[tuple[Member, bool]]:
        found = []
        for row in self._rows():
            with suppress(ValidationError):  # a damaged one counts as gone
                is_alive = not row["left"] and row["silent_ms"] < SILENCE_MS
                found.append((_member_in(row["profile"]), is_alive))
        return found

    def _rows(self) -> list[Row]:
        """While its shard is down, the other shards' tenants go on with the last that was read."""
        try:
            self._last_read = self.graph.read("members")
        except PartAway:
            if self._last_read is None:
                raise
        return self._last_read
