"""Says how an edited plan differs from the one that a run has. No I/O."""

from collections.abc import Iterator, Mapping, Sequence

from agenttrace.plan.models import Task


def differences(
    then: Sequence[Task], now: Sequence[Task], old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[str]:
    """Of settled tasks, and of parameters."""
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield f"the parameter {name} differs"
    earlier = {task.id: task for task in then}
    for task in now:
        if (before := earlier.pop(task.id, None)) is None:
            yield f"task {task.id} is new"
            continue
        written, stored = task.model_dump(mode="json"), before.model_dump(mode="json")
        if fields := [f"`{name}`" for name in written if written[name] != stored[name]]:
            yield f"task {task.id} has another {' and '.join(fields)}"
    yield from (f"task {name} is gone" for name in earlier)
