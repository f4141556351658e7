"""Adds the child tasks of a call, and gathers their results."""

from collections.abc import Sequence
from functools import partial

from agenttrace.errors import Conflict, Refused, TooLarge
from agenttrace.graph.blobs.values import MAX_VALUE_BYTES
from agenttrace.graph.machine import children, waits
from agenttrace.graph.machine.change import Change
from agenttrace.graph.machine.records import Lease
from agenttrace.graph.machine.snapshot import Claim, TaskRecord
from agenttrace.graph.machine.waits import Wait
from agenttrace.graph.store.runs.chunks import Chunk
from agenttrace.graph.store.tenant import Subject
from agenttrace.plan.document import Document
from agenttrace.plan.models import MAX_EXTENSION_TASKS, MAX_TASKS, Task
from agenttrace.plan.tools import Catalog
from agenttrace.plan.trust import Trust
from agenttrace.states import Effect, TaskState
from agenttrace.text.keys import key_of
from agenttrace.text.masking import whole
from agenttrace.tools.steps.protocol import Wanted
from agenttrace.tools.steps.wording import children_error, children_stem

_NOT_FOR_CHILDREN = {"id", "needs", "needs_any", "if", "condition", "optional", "run", "agent"}


class Children(Subject):
    def call(
        self, lease: Lease, parent: Claim, wanted: Wanted, catalog: Catalog, trust: Trust
    ) -> TaskRecord:
        """Sent again, it finds the call open."""
        given = wanted.children
        assert given
        waiting = partial(self.memory.waiting.as_holder, "call", lease, parent.key)
        if recorded := given.recorded:
            keys = [*map(parent.run.task_key, children.ids_of(recorded))]
            is_open = recorded[0] in self.graph.tasks(parent.run, [parent.id])[0].calls
            return waiting(partial(self._go_on, wanted=wanted), () if is_open else keys)[1]
        _require_allowed(parent, wanted)
        # The first is for people. The second is for a name that is taken, as in a later generation.
        plain = children_stem(parent.id, wanted.name)
        marked = f"{plain}-{key_of(parent.key, str(parent.attempts), wanted.name, size=4)}"
        count = [str(len(given.tasks))] * given.is_map
        taken = self.graph.tasks(
            parent.run, [plain, f"{plain}.0", *children.ids_of([plain, *count])]
        )
        names = [marked if taken else plain, *count]
        written = [
            task | {"id": id, "optional": True}  # its failure is its parent's to handle
            for task, id in zip(given.tasks, children.ids_of(names), strict=True)
        ]
        run = self.graph.run(parent.run.id)
        _, tasks = self.memory.extensions.settle(run, Document(written), catalog, trust, {})
        if len(tasks) > len(written):
            raise Refused("A child cannot have `keep_tests`.")
        own_retries = "retries" in written[0]
        rule = partial(self._add, wanted=wanted, names=names, tasks=tasks, trust=trust)
        return waiting(partial(rule, own_retries=own_retries), [run.task_key(tasks[0].id)])[1]

    def _add(
        self,
        change: Change,
        parent: TaskRecord,
        wanted: Wanted,
        names: Sequence[str],
        tasks: Sequence[Task],
        trust: Trust,
        own_retries: bool,
    ) -> None:
        run = change.run
        if (before := waits.waits_of(parent).get(wanted.name)) and not before.ending:
            return
        if run.task_key(tasks[0].id) in change.snapshot.tasks:
            raise Conflict(f"Run {run.id} has a task {tasks[0].id} already.")
        if run.cancel:
            raise Conflict(f"Run {run.id} was cancelled.")
        if run.loaded + len(tasks) > MAX_TASKS:
            raise TooLarge(f"Run {run.id} would have more than {MAX_TASKS:,} tasks.")
        lanes = {lane["key"] for lane in self.graph.read("lanes", run=run.key)}
        chunk = Chunk(run, lanes, confined=not trust.shell)
        chunk.parent = parent.id
        chunk.carried_tools = self.graph.run(run.id).carried_tools if run.is_carried else None
        chunk.family = {"call": names[0], "ancestors": (*parent.ancestors, parent.node)}
        for position, task in enumerate(tasks, run.loaded):
            chunk.add(task, position, own_retries)
        change.add(chunk.new_tasks)
        called = [run.task_key(task.id) for task in tasks]
        change.parts["called"] = {"caller": parent.node, "called": called}
        waits.open_wait(change, parent, wanted._replace(text=names[0]), names)
        children.count(change, parent, names[0], len(tasks))
        assert wanted.first
        change.edit(parent).has_effects |= wanted.first.fields["effect"] == Effect.EXTERNAL

    def _go_on(self, change: Change, parent: TaskRecord, wanted: Wanted) -> None:
        given = wanted.children
        assert given
        names = given.recorded
        wait = waits.open_wait(change, parent, wanted._replace(text=names[0]), names)
        if wait.ending:
            return
        if names[0] not in parent.calls:
            children.take_up(change, parent, names, given.retried, given.again)
        self.end_if_over(change, next(change.found([parent.key])), wait)

    def end_if_over(self, change: Change, parent: TaskRecord, wait: Wait) -> None:
        """A child that moves gives its parent a new version, so what is read here still holds."""
        if dict(zip(parent.calls, parent.calls_left, strict=True)).get(wait.text) != 0:
            return
        ended = self.graph.tasks(change.run, ids := children.ids_of(wait.children))
        by_id = {child.id: child for child in ended}
        children.count(change, next(change.found([parent.key])), wait.text, None)
        if failed := [child for child in ended if child.state is not TaskState.VERIFIED]:
            first = failed[0].id, failed[0].state, failed[0].reason
            error = children_error(*first, len(failed), len(ids))
            again = any(map(children.needs_again, failed))
            waits.end_wait(change, parent, wait, None, error, needs_again=again)
            return
        try:
            content = self._gathered([by_id[id] for id in ids], is_map=len(wait.children) > 1)
        except Refused as refusal:
            waits.end_wait(change, parent, wait, None, str(refusal))
        else:
            waits.end_wait(change, parent, wait, self.memory.steps.store(content))

    def _gathered(self, ended: Sequence[TaskRecord], is_map: bool) -> bytes:
        parts, size = [], 0
        for child in ended:
            parts.append(
                whole(self.blobs.get_json(child.attempt.result), f"The result of {child.id}")
            )
            if (size := size + len(parts[-1])) > MAX_VALUE_BYTES:
                raise TooLarge(f"Its children's results have more than {MAX_VALUE_BYTES >> 20} MB.")
        return b"[%b]" % b",".join(parts) if is_map else parts[0]


def _require_allowed(parent: Claim, wanted: Wanted) -> None:
    given = wanted.children
    assert given
    if len(parent.ancestors) >= children.MAX_DEPTH:
        raise TooLarge(
            f"Children may be {children.MAX_DEPTH} deep, and {wanted.name!r} would be deeper."
        )
    if len(given.tasks) > MAX_EXTENSION_TASKS:
        raise TooLarge(
            f"One `map` may have {MAX_EXTENSION_TASKS:,} children, and {wanted.name!r} has "
            f"{len(given.tasks):,}. Map over parts of the list."
        )
    if fields := sorted(_NOT_FOR_CHILDREN & given.tasks[0].keys()):
        raise Refused(f"The children of {wanted.name!r} cannot have `{fields[0]}`.")
