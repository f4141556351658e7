"""Commands that explain, and that search and correct the memory."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from agenttrace.cli.options import AsJson, RunId, TaskId, connect
from agenttrace.cli.output import emit, inert, one_line, say, table, tell
from agenttrace.cli.steps import outcome
from agenttrace.cli.summary import print_attention, spent
from agenttrace.errors import Refused
from agenttrace.text.phrases import some

if TYPE_CHECKING:
    from agenttrace.views.explanations import DecisionView, Recollection, SimilarFailure, Why

MAX_EVIDENCE_SHOWN = 8

FailureName = Annotated[str, Argument(metavar="RUN/TASK[#ATTEMPT]", show_default=False)]


def why(run: RunId, task: TaskId, as_json: AsJson = False) -> None:
    """Why a task is as it is: what blocks it, its attempts, and each decision's evidence."""
    found = connect().run(run).why(task)
    emit(found) if as_json else print_why(found)


def impact(run: RunId, task: TaskId, as_json: AsJson = False) -> None:
    """All that depends on a task, at any depth, and what can still go on."""
    found = connect().run(run).impact(task)
    if as_json:
        emit(found)
        return
    groups = {
        "Affected": found.affected,
        "Unaffected": found.unaffected,
        "Can go on": found.can_go_on,
    }
    for title, tasks in groups.items():
        say(f"{title} ({len(tasks)}): {some(tasks, 100)}".removesuffix(": "))


def recall(
    text: Annotated[list[str], Argument(metavar="TEXT", show_default=False)],
    limit: Annotated[int, Option(min=1, max=200, help="At most this many.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Search the failures, procedures, facts and notes of all runs."""
    found = connect().recall(" ".join(text), limit)
    if as_json:
        emit({"results": found})
    else:
        say("\n\n".join(map(_recollection, found)) or "Nothing like that is remembered.")


def same(
    one: FailureName,
    other: FailureName,
    no: Annotated[bool, Option("--not", help="Say that they are not.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say that two failures are the same fault, or are not. That holds from then on."""
    found = connect().same(one, other, not no)
    if as_json:
        emit({"similar": found})
    else:
        say(f"Noted: {'not ' * no}the same fault. Like {one} now:")
        print_similar(found)


def artifacts(
    run: RunId,
    task: TaskId,
    path: Annotated[str | None, Argument(help="Print this one.", show_default=False)] = None,
    to: Annotated[
        Path | None, Option(metavar="DIR", help="Write all of a carried task's into this folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a task's verified outputs, or print one as it was when it was verified."""
    from agenttrace.views.runs import last_artifacts

    handle = connect().run(run)
    if to is not None:
        if path is not None:
            raise Refused("Pass either a path or --to.")
        written = handle.download(task, to)
        if as_json:
            emit({"written": written})
        else:
            say(f"Written: {one_line(some(written)) or 'nothing'}.")
        return
    if (view := handle.task(task)).stale:
        tell(f"{task} is {view.state}, and what was verified of it earlier is stale.")
    if path is not None and not as_json:
        content = handle.artifact(task, path)
        if sys.stdout.isatty():
            print(inert(content.decode(errors="replace")), end="")
        else:
            sys.stdout.buffer.write(content)
        return
    found = [file for file in last_artifacts(view) if path in (None, file.path)]
    if as_json:
        emit({"artifacts": found})
    else:
        table(("PATH", "BYTES", "SHA-256"), ((f.path, f.size, f.digest) for f in found))


def print_why(found: "Why") -> None:
    state = f"{found.state}, and stale" if found.stale else found.state
    say(f"{found.task} is {state}" + (f": {one_line(found.reason, 1000)}" if found.reason else "."))
    if found.blockers:
        say(f"It is held up by: {some(found.blockers)}")
    if found.attempts:
        say("\nAttempts")
    earlier: dict[str, str] = {}
    for attempt in found.attempts:
        error = f": {one_line(attempt.error)}" if attempt.error else ""
        signature = f" (signature {attempt.signature})" if attempt.signature else ""
        say(f"  {attempt.number}. {attempt.outcome or 'running'}{error}{signature}")
        if attempt.kept_from:
            say(f"     kept from {attempt.kept_from}")
        if attempt.code and (modules := found.code.get(attempt.code, {})) != earlier:
            changed = [name for name in modules if earlier and earlier.get(name) != modules[name]]
            news = f", with changes in {some(changed)}" if changed else ""
            say(f"     ran the code {attempt.code.partition(':')[2][:12]}{news}")
            earlier = modules
    if folder := found.folder:
        givers = f", from the run and from {some(folder.given_by)}" * bool(folder.given_by)
        say(f"\nIts last attempt was given {folder.files:,} files{givers}.")
        if folder.changed:
            say(f"It changed: {one_line(some(folder.changed), 1000)}")
        if folder.lost:
            say("What it left in the end was not stored.")
    if found.steps:
        say(f"\nSteps ({len(found.steps)} of {found.step_count:,})")
    for step in found.steps:
        seen = f" ({step.observed})" if step.observed else ""
        line = f"{step.name} {step.state} in attempt {step.attempt}{seen}: {outcome(step)}"
        say(f"  {one_line(line, 300)}".removesuffix(":"))
    if usage := spent(found.usage):
        say(f"\nSpent: {usage}.")
    if found.similar:
        say("\nLike it, earlier")
    print_similar(found.similar)
    if found.decisions:
        say("\nDecisions")
    for decision in found.decisions:
        _print_decision(decision)
    for item in found.attention:
        item.next = [line for line in item.next if item.task != found.task or " why " not in line]
        print_attention(item)


def print_similar(failures: "Sequence[SimilarFailure]") -> None:
    for past in failures:
        verdict = "the same fault" if past.same else "not the same" if past.judged else "similar"
        verdict += ", by a judgement" * past.judged
        name = f"{past.run}/{past.task}#{past.attempt}"
        say(f"  {past.at.astimezone():%Y-%m-%d %H:%M} {name}: {verdict} ({past.score:.2f})")
        for line in past.lines:
            say(f"    | {one_line(line)}")
        if past.fix:
            how = f"resolved by {past.procedure}" if past.procedure else "verified after the note"
            say(f"    {how}: {one_line(past.fix, 300)}")


def _print_decision(decision: "DecisionView") -> None:
    say(f"  {decision.at.astimezone():%H:%M:%S} {decision.kind}: {one_line(decision.reason, 500)}")
    for node in decision.evidence[:MAX_EVIDENCE_SHOWN]:
        name = node.id
        if node.task:  # the id of a failure or a verification ends in its lease's fence
            name = f"{node.run}/{node.task}" + (f"#{node.attempt}" if node.attempt else "")
        say(f"    on {node.label} {name}: {one_line(node.summary, 120)}".removesuffix(": "))
    if (more := len(decision.evidence) - MAX_EVIDENCE_SHOWN) > 0:
        say(f"    and on {more} more")
    for option in decision.turned_down:
        say(f"    not {option.procedure}: {one_line(option.reason)}")


def _recollection(found: "Recollection") -> str:
    source = f"{found.run} {found.task}" if found.run else found.id
    lines = [f"{found.kind} {found.at.astimezone():%Y-%m-%d} {source}: {one_line(found.text, 500)}"]
    shown = found.lines or (found.excerpt or "").strip().splitlines()[-3:]
    lines += [f"  | {one_line(line)}" for line in shown]
    if found.lines or found.same:
        lines.append(f"  {'the same fault' if found.same else 'similar'}")
    if found.times > 1:
        lines.append(f"  seen {found.times} times")
    if found.resolved_by:
        lines.append(f"  resolved by {some(found.resolved_by)}")
    if found.fix:
        lines.append(f"  the fix: {one_line(found.fix, 300)}")
    if found.holds is False:
        lines.append("  it has expired, or its source is not verified")
    return "\n".join(lines)
