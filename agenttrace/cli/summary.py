"""A run's status in words: where it stands, what failed and why, and what to type next."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from agenttrace.cli.output import emit, one_line, say
from agenttrace.states import NEEDS_OPERATOR, RunState, TaskState
from agenttrace.text.phrases import command_line, some

if TYPE_CHECKING:
    from agenttrace.views.explanations import Preview, Staleness
    from agenttrace.views.runs import Attention, RunStatus
    from agenttrace.views.steps import Usage

EXCERPT_LINES = 12

EXIT_CODES = {
    RunState.SUCCEEDED: 0,
    RunState.FAILED: 1,
    RunState.CANCELLED: 1,
    RunState.BLOCKED: 3,
    RunState.PAUSED: 3,
    RunState.RUNNING: 5,
}


def tally(counts: Mapping[TaskState, int]) -> str:
    others = [f"{n} {state}" for state, n in counts.items() if n and state != TaskState.VERIFIED]
    return ", ".join([f"{counts[TaskState.VERIFIED]} of {sum(counts.values())} verified", *others])


def print_status(status: "RunStatus", as_json: bool) -> None:
    if as_json:
        emit(status)
        return
    state = "being cancelled" if status.cancelling else status.state
    verb = "" if state in (RunState.SUCCEEDED, RunState.FAILED) else "is "
    undo = ", and was undone" if status.undone else ", and is being undone" * status.undoing
    say(f"Run {status.id} {verb}{state}{undo}: {tally(status.counts)}.")
    if status.stalled:
        resume = command_line("resume", [status.id])
        say(f"But {status.stalled}, so nothing moves. To go on:\n  {resume}")
    if status.left_to_undo:
        say(f"Left to undo: {some(status.left_to_undo)}.")
    if status.taken_over_by:
        say(f"It was taken over by {status.taken_over_by}.")
    if status.archived:
        say("It is archived.")
    if usage := spent(status.usage):
        say(f"Spent: {usage}.")
    for warning in status.warnings:
        say(warning_line(warning))
    for item in status.attention:
        print_attention(item)
    shown = sum(item.state in NEEDS_OPERATOR for item in status.attention)
    asking = sum(status.counts[state] for state in NEEDS_OPERATOR) - status.excused
    if status.excused:
        say(f"Failed tasks that are optional, children or of withdrawn repairs: {status.excused}.")
    if shown and (more := asking - shown):
        say(f"\n{more} more need you. To list them:\n  {command_line('tasks', [status.id])}")
    if status.state is RunState.PAUSED:
        say(f"\nTo go on:\n  {command_line('resume', [status.id])}")


def spent(usage: "Usage") -> str:
    tokens = f"{usage.input_tokens:,} input and {usage.output_tokens:,} output tokens"
    return ", ".join(
        [*[f"a cost of {usage.cost:.6g}"] * bool(usage.cost), *[tokens] * bool(usage.tokens)]
    )


def warning_line(warning: str) -> str:
    return f"Warning: {one_line(warning, 1000)}"


def print_staleness(found: "Staleness") -> None:
    for task, reason in found.reasons.items():
        say(f"{task} is stale: {one_line(reason, 500)}")
    if found.downstream:
        say(f"To verify again, or redo if what they need differs: {some(found.downstream)}")
    if not found.stale:
        say("Nothing is stale.")


def print_preview(found: "Preview") -> None:
    say(f"Kept ({len(found.kept)}): {some(found.kept)}".removesuffix(": "))
    groups = {
        "Checked again": found.checked,
        "Executed": found.executed,
        "Held, since an external effect would be repeated": found.held,
        "Skipped": found.skipped,
    }
    for title, tasks in groups.items():
        if tasks:
            say(f"{title} ({len(tasks)}):")
        for task in tasks:
            say(f"  {task}: {one_line(found.reasons[task], 500)}")


def print_attention(item: "Attention") -> None:
    say(f"\n{item.task} ({item.state}): {one_line(item.reason, 1000)}")
    for line in item.excerpt.rstrip().splitlines()[-EXCERPT_LINES:]:
        say(f"  | {line[:300]}")
    for command in item.next:
        say(f"  {command}")
    if item.if_done and item.if_absent:
        say(f"  If done: {one_line(item.if_done, 500)}")
        say(f"  If absent: {one_line(item.if_absent, 500)}")
