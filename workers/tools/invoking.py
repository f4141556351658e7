"""Runs one step for a job, with its variables and files, and in the sandbox if it must be."""

import json
import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from agenttrace.errors import Refused
from agenttrace.graph.machine.records import Failure
from agenttrace.plan.scripts import fits, stops_on_error
from agenttrace.plan.steps import Step
from agenttrace.states import Category
from agenttrace.system.disk import is_disk_full
from agenttrace.text.masking import whole
from agenttrace.tools.protocol import Call
from agenttrace.workers.guard.handle import Interrupted
from agenttrace.workers.job import NO_PUBLIC_URL, Job
from agenttrace.workers.tools import environment, sandbox
from agenttrace.workers.tools.logs import remove
from agenttrace.workers.tools.requests import serve
from agenttrace.workers.tools.runner import Ending, Watch

MAX_MESSAGE_CHARACTERS = 1000
FULL_DISK_SECONDS = 1.0
_MAY_COME_OF_A_FULL_DISK = (Category.EXIT, Category.EXCEPTION, Category.CRASH)


def run_step(
    job: Job, step: Step, timeout: float | None, tick: Callable[[], None] = lambda: None
) -> Ending:
    """The caller clears the log first."""
    try:
        ending = _run(job, step, Watch(job.log, timeout, job.note_start, tick=tick))
    except BaseException:
        job.mask.file(Path(job.log))
        raise
    return conclude(job, ending)


def conclude(job: Job, ending: Ending) -> Ending:
    if job.mask:
        job.mask.file(Path(job.log))
    if ending.failure:
        if ending.failure.category in _MAY_COME_OF_A_FULL_DISK and not ending.later:
            job.require_room()
        ending.failure.message = job.mask.text(ending.failure.message)[:MAX_MESSAGE_CHARACTERS]
    return ending


def why_not_started(job: Job) -> Ending | None:
    spec = job.claim.spec
    # An agent's secrets are on its own machine.
    missing = [] if spec.agent else [name for name in spec.secrets if name in job.mask.missing]
    message = job.refusal() or (missing and f"its worker has no variable {', '.join(missing)}")
    if spec.signal_urls and not (message or job.settings.public_url):
        message = NO_PUBLIC_URL
    if job.carrier and not (message or job.carrier.folder):
        message = f"its files cannot be carried: {job.carrier.trouble}"
    if not (message or os.path.isdir(job.cwd)):
        message = f"its folder {job.cwd} does not exist"
    return Ending(Failure(category=Category.NOT_STARTED, message=message)) if message else None


def _run(job: Job, step: Step, watch: Watch) -> Ending:
    spec = job.claim.spec
    if job.runner.ahead.is_under_way:
        return _run_tool(job, None, watch)
    if refused := why_not_started(job):
        return refused
    if step.run is None:
        if job.carrier:
            try:
                job.carrier.choose_host(str(step.tool))
            except OSError as error:
                return watch.failed(Category.NOT_STARTED, f"its tool cannot run: {error}")
        return _run_tool(job, _call(job, step), watch)
    env = _variables(job)
    try:
        paths, withheld = _write_files(job)
    except Refused as refusal:
        return watch.failed(Category.NOT_STARTED, str(refusal))
    except OSError as error:
        if is_disk_full(error):
            time.sleep(FULL_DISK_SECONDS)
            raise Interrupted(
                "its worker's disk had no room for its input", charged=False
            ) from None
        return watch.failed(Category.NOT_STARTED, f"its input cannot be written: {error}")
    shell = ["/bin/sh", "-ec" if stops_on_error(spec, step) else "-c"]
    argv = [*shell, step.run] if isinstance(step.run, str) else step.run
    if job.claim.is_sandboxed:
        ending = _run_in_sandbox(job, argv, env | paths, watch)
    else:
        ending = job.runner.command(argv, job.cwd, env | paths, watch, job.is_executing)
    if ending.failure and withheld:
        ending.failure.message += f", and it was given no $AGENTTRACE_INPUT. {withheld}"
    return ending


def _variables(job: Job) -> dict[str, str]:
    variables = environment.of_task(job.claim)
    for name in job.claim.spec.signal_urls:
        variables[environment.signal_variable(name)] = job.signal_url(name)
    return variables


def _run_tool(job: Job, call: Call | None, watch: Watch) -> Ending:
    watch.preparing = job.note_code
    ending = job.runner.tool(call, watch, partial(serve, job))
    if job.lease.code:
        job.note_code()  # it may have imported more
    return ending


def call_ahead(job: Job, step: Step) -> Call | None:
    """If the step is all that there is to the job, and nothing must be looked at before it."""
    claim, spec = job.claim, job.claim.spec
    has_files = spec.cwd or spec.inputs or spec.outputs or spec.protect or spec.lists_tests
    has_past = claim.attempts > 1 or claim.review or claim.lapses or claim.baseline
    is_special = (
        spec.secrets
        or spec.signal_urls
        or spec.deadline
        or claim.folder_is_in_doubt
        or job.carrier
        or job.refusal()
    )
    may_be_stopped = claim.ancestors and claim.run.limited
    is_plain = not (has_files or has_past or is_special or may_be_stopped)
    return _call(job, step) if step.tool and is_plain else None


def _run_in_sandbox(job: Job, argv: list[str], env: dict[str, str], watch: Watch) -> Ending:
    if refusal := sandbox.refusal(job.settings, job.lease.tenant, job.claim, bool(job.carrier)):
        return watch.failed(Category.NOT_STARTED, refusal)
    with closing(sandbox.Sandbox(job.settings, job.claim, job.folder)) as box:
        try:
            argv = box.command(argv, job.cwd, env, job.runner.env)
        except OSError as error:
            return watch.failed(Category.NOT_STARTED, f"its sandbox cannot be made: {error}")

        def tick() -> None:
            box.copy_out()
            watch.tick()

        # The task's variables apply only inside. LD_PRELOAD, for one, would act on bubblewrap.
        outside = {"PATH": job.runner.env.get("PATH", os.defpath)}
        limited = replace(watch, tick=tick, excess=box.excess)
        return job.runner.command(argv, Path("/"), outside, limited, False, inherits=False)


def _write_files(job: Job) -> tuple[dict[str, str], str]:
    """Also why its input is missing, if it is. That stops only a command that reads it."""
    job.has_files = True
    key = job.claim.key
    paths = {
        "AGENTTRACE_INPUT": job.folder.file(key, "input"),
        "AGENTTRACE_RESULT": job.folder.file(key, "result"),
        "AGENTTRACE_CHECKPOINT": job.folder.file(key, "checkpoint"),
    }
    for path in paths.values():
        remove(path)
    withheld = ""
    try:
        with paths["AGENTTRACE_INPUT"].open("wb") as file:
            _write_input(job, file)
    except Refused as refusal:
        withheld = str(refusal)
        remove(paths["AGENTTRACE_INPUT"])
    stored = {
        "AGENTTRACE_RESULT": job.claim.attempt.result,
        "AGENTTRACE_CHECKPOINT": job.claim.checkpoint,
    }
    for name, reference in stored.items():
        if reference:
            content = job.load(reference)
            paths[name].write_bytes(
                whole(content, "Its checkpoint") if job.is_executing else content
            )
    return {name: str(path) for name, path in paths.items()}, withheld


def _write_input(job: Job, file: BinaryIO) -> None:
    """One result at a time, so that a wide join needs no more memory than a narrow one."""
    file.write(b"{")
    for index, task in enumerate(job.handed.results):
        name = json.dumps(task, ensure_ascii=False).encode()
        file.writelines([b", " if index else b"", name, b": ", job.result_of(task)])
    file.write(b"}\n")


def _call(job: Job, step: Step) -> Call:
    claim, run = job.claim, job.claim.run
    env = _variables(job)
    if claim.spec.env or run.params:
        # One that is too long would keep the tool from starting any program.
        env = {name: value for name, value in env.items() if fits(f"{name}={value}")}
    attempt = run.id, claim.id, claim.attempt.number, claim.fence, env["AGENTTRACE_IDEMPOTENCY_KEY"]
    place = environment.params_for_tools(run), run.workspace, str(job.cwd), env
    return Call(str(step.tool), step.args, *attempt, *place, run.secrets, job.is_executing)


def shared_call(job: Job) -> Call:
    """A process has one environment, so the variables that name a task are left out."""
    call = _call(job, job.claim.spec)
    return call._replace(env={n: call.env[n] for n in job.claim.spec.env if n in call.env})
