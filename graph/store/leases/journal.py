"""What an attempt writes as it runs: digests, checkpoints, memos, and its `once` effects."""

import json
from typing import Any

from agenttrace.errors import ClaimLost, Conflict, OutcomeUnknown, Refused
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.store.tenant import Subject
from agenttrace.text.keys import key_of
from agenttrace.text.masking import whole
from agenttrace.text.terms import terms_of
from agenttrace.views.claims import OnceAnswer

MAX_KEY_CHARACTERS = 200


def effect_key(run_key: str, name: str) -> str:
    """It holds across the attempts and the tasks of a run."""
    return key_of("effect", run_key, name)


class Journal(Subject):
    def store_digests(self, lease: Lease, task: str, **digests: str | None) -> bool:
        """Of its `inputs` and its `baseline`. False if the task is no longer held."""
        return bool(self.graph.record_under(lease, task, "begin", **digests))

    def save(self, lease: Lease, task: str, checkpoint: str) -> bool:
        return bool(self.graph.record_under(lease, task, "save_checkpoint", checkpoint=checkpoint))

    def remember(self, lease: Lease, task: str, id: str, text: str, **memo: Any) -> None:
        """Its `kind` is fact or note. A fact may hold only `for_ms`."""
        memo |= {"id": id, "text": text, "terms": terms_of(text)}
        self.graph.record_under(lease, task, "remember", **memo)

    def begin(self, lease: Lease, task: str, name: str, call: str, awaited: bool) -> OnceAnswer:
        if not (name.strip() and name.isprintable() and len(name) <= MAX_KEY_CHARACTERS):
            raise Refused(f"An effect's key is 1 to {MAX_KEY_CHARACTERS} printable characters.")
        entry = {"key": effect_key(lease.run, name), "name": name, "call": call}
        rows = self.graph.record_under(lease, task, "once_begin", awaited=awaited, **entry)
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
        entry = {"key": effect_key(lease.run, name), "name": name, "result": self.blobs.put(result)}
        if not self.graph.record_under(lease, task, "once_end", **entry):
            if task not in self.memory.leases.renew(lease)[0]:
                raise ClaimLost(f"The task is no longer held. An operator must resolve {name!r}.")
            raise Conflict(f"This attempt has not begun the effect {name!r}.")
