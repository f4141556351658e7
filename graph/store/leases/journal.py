"""The journal of `once` effects. A key holds across the attempts and the tasks of a run."""

import json
from typing import Any

from agenttrace.errors import ClaimLost, Conflict, OutcomeUnknown, Refused
from agenttrace.graph.blobs.content import Blobs
from agenttrace.graph.database.connection import Row
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.store.tenant import TenantGraph
from agenttrace.text.keys import key_of
from agenttrace.text.masking import whole
from agenttrace.views.claims import OnceAnswer

MAX_KEY_CHARACTERS = 200


def effect_key(run_key: str, name: str) -> str:
    return key_of("effect", run_key, name)


class Journal:
    def __init__(self, graph: TenantGraph, blobs: Blobs) -> None:
        self.graph = graph
        self.blobs = blobs

    def begin(
        self, lease: Lease, task: str, name: str, call: str, awaited: bool = False
    ) -> OnceAnswer:
        if not (name.strip() and name.isprintable() and len(name) <= MAX_KEY_CHARACTERS):
            raise Refused(f"An effect's key is 1 to {MAX_KEY_CHARACTERS} printable characters.")
        rows = self._write("once_begin", lease, task, name, call=call, awaited=awaited)
        if not rows or rows[0]["state"] == "absent":
            raise ClaimLost("The task is no longer held, so the effect must not run.")
        if rows[0]["state"] == "done":
            result = whole(self.blobs.get_json(rows[0]["result"]), f"The result of {name!r}")
            return OnceAnswer(run=False, result=json.loads(result), awaited=rows[0]["awaited"])
        if rows[0]["call"] != call:
            raise OutcomeUnknown(
                f"The effect {name!r} was begun and has not ended, so it is not run again."
            )
        return OnceAnswer(run=True)

    def end(self, lease: Lease, task: str, name: str, result: bytes) -> None:
        if not self._write("once_end", lease, task, name, result=self.blobs.put(result)):
            if not self._write("renew", lease, task, name):
                raise ClaimLost(f"The task is no longer held. An operator must resolve {name!r}.")
            raise Conflict(f"This attempt has not begun the effect {name!r}.")

    def _write(self, query: str, lease: Lease, task: str, name: str, **params: Any) -> list[Row]:
        entry = {"key": effect_key(lease.run, name), "name": name}
        return self.graph.record_under(lease, query, items=[{"task": task}], **entry, **params)
