"""One claimed task in the hands of a slot: its folder, its files, and the steps run for it."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from agenttrace.graph.attention import describe
from agenttrace.graph.database import persist
from agenttrace.graph.masking import Mask
from agenttrace.graph.memory import Memory
from agenttrace.graph.memory.history import Handed
from agenttrace.graph.memory.staleness import Writer
from agenttrace.graph.plan.models import Step
from agenttrace.graph.records import Claim, Failure, Lease, Ruling
from agenttrace.graph.settings import Settings
from agenttrace.graph.signatures import signature_of, symptoms
from agenttrace.graph.states import Category
from agenttrace.graph.terms import terms_of
from agenttrace.workers import environment, files, sandbox
from agenttrace.workers.context import Call
from agenttrace.workers.drift import Drift
from agenttrace.workers.reach import Reach
from agenttrace.workers.requests import serve
from agenttrace.workers.runner import Ending, Runner, Watch
from agenttrace.workers.trail import excerpt_of, remove, size_of

SIGNED_BYTES = 64 << 10
MAX_MESSAGE_CHARACTERS = 1000
MIN_DISTINCT_ID = 4  # a shorter run id could be any word of the output

log = logging.getLogger(__name__)


class Job:
    def __init__(
        self, settings: Settings, memory: Memory, lease: Lease, claim: Claim, runner: Runner
    ) -> None:
        self.settings = settings
        self.memory = memory
        self.lease = lease
        self.claim = claim
        self.runner = runner
        self.folder = runner.guard.folder
        self.cwd = claim.folder
        self.mask = Mask(claim.run.secrets, runner.env)
        self.is_executing = claim.attempt.outcome is None
        self.log = self.folder.log
        self.has_files = False

    @property
    def reach(self) -> Reach:
        return Reach(self.settings.home, self.claim.workspace if self.claim.is_sandboxed else None)

    def run(
        self, step: Step, timeout: float | None, tick: Callable[[], None] = lambda: None
    ) -> Ending:
        """The caller clears the log first."""
        try:
            ending = self._run(step, Watch(self.log, timeout, tick))
        finally:
            if self.mask:
                self.mask.file(Path(self.log))
                self.mask.file(self.folder.file(self.claim.key, "checkpoint"))
        if ending.failure:
            ending.failure.message = self.mask.text(ending.failure.message)[:MAX_MESSAGE_CHARACTERS]
        ending.value = ending.value and self.mask.json(ending.value.encode()).decode()
        return ending

    def _run(self, step: Step, watch: Watch) -> Ending:
        spec = self.claim.spec
        # An agent's secrets are on its own machine.
        if not spec.agent and (missing := [n for n in spec.secrets if n in self.mask.missing]):
            message = f"its worker has no variable {', '.join(missing)}"
            return watch.failed(Category.NOT_STARTED, message)
        if not os.path.isdir(self.cwd):
            return watch.failed(Category.NOT_STARTED, f"its folder {self.cwd} does not exist")
        env = environment.of_task(self.claim)
        if step.run is None:
            return self.runner.tool(self._call(step, env), watch, partial(serve, self))
        argv = ["/bin/sh", "-c", step.run] if isinstance(step.run, str) else step.run
        try:
            env |= self._write_files()
        except OSError as error:
            return watch.failed(Category.NOT_STARTED, f"its input cannot be written: {error}")
        if self.claim.is_sandboxed:
            return self._run_in_sandbox(argv, env, watch)
        return self.runner.command(argv, self.cwd, env, watch, may_leave_running=self.is_executing)

    def _run_in_sandbox(self, argv: list[str], env: dict[str, str], watch: Watch) -> Ending:
        if refusal := sandbox.refusal(self.settings, self.lease.tenant, self.claim):
            return watch.failed(Category.NOT_STARTED, refusal)
        with closing(sandbox.Sandbox(self.settings, self.claim, self.folder)) as box:
            try:
                argv = box.command(argv, self.cwd, env, self.runner.env)
            except OSError as error:
                return watch.failed(Category.NOT_STARTED, f"its sandbox cannot be made: {error}")

            def tick() -> None:
                box.copy_out()
                watch.tick()

            # The task's variables apply only inside. LD_PRELOAD, for one, would act on bubblewrap.
            outside = {"PATH": self.runner.env.get("PATH", os.defpath)}
            limited = replace(watch, tick=tick, excess=box.excess)
            return self.runner.command(argv, Path("/"), outside, limited, False, inherits=False)

    def in_workspace(self, variables: Mapping[str, str]) -> "Job":
        """The same job, for a step that belongs to the run rather than to this task."""
        self.has_files = True
        other = copy(self)
        other.cwd = Path(self.claim.run.workspace)
        spec = self.claim.spec.model_copy(update={"env": dict(variables)})
        attempt = self.claim.attempt.model_copy(update={"cwd": None})
        other.claim = self.claim.model_copy(update={"spec": spec, "attempt": attempt})
        return other

    def failure(self, category: Category, message: str, step: Step | None = None) -> Failure:
        """With what `step` printed, if it was run."""
        output = excerpt_of(self.log, SIGNED_BYTES) if step else ""
        run = self.claim.run
        names = [name for name in (os.path.realpath(run.workspace), run.workspace) if name != "/"]
        names += [run.id] if len(run.id) >= MIN_DISTINCT_ID else []
        # The message of a check names its command, which may differ for the same fault.
        said = message.partition("` failed: ")[2] or message
        return Failure(
            category=category,
            message=message,
            excerpt=excerpt_of(self.log) if step else "",
            signature=signature_of(category, said, output, describe(step) if step else "", names),
            terms=terms_of(" ".join([self.claim.id, message, *symptoms(output), output[-2000:]])),
        )

    def drift(self) -> Drift:
        return Drift(self.memory, self.claim.run.id, self.settings.home)

    def look_for_drift(self, outputs: str | None = None) -> None:
        """At the end of a repair, whose last task has left these `outputs`."""
        claim, drift = self.claim, persist(self.drift)
        if outputs:
            drift.add_writer(
                Writer.model_construct(
                    id=claim.id,
                    spec=claim.spec,
                    cwd=claim.attempt.cwd,
                    outputs=outputs,
                    is_repair=True,
                )
            )
        persist(lambda: drift.mark_after_repair(claim.id, self.lease.actor))

    def remember_inputs(self, ruling: Ruling) -> Ruling:
        """An unstable task is stale again only once its inputs differ from what they are now."""
        if ruling.failure and ruling.failure.category is Category.UNSTABLE:
            with suppress(OSError):
                ruling.changes["failed_on"] = self.store_manifest(
                    self.digests(self.claim.spec.inputs)
                )
        return ruling

    def protected_are_intact(self) -> bool:
        if self.claim.baseline is None:
            return True
        try:
            now = self.digests(self.claim.spec.protect)
        except OSError:
            return False
        return not files.differences(self.load_manifest(self.claim.baseline), now)

    def digests(self, patterns: list[str]) -> files.Manifest:
        return files.digests(self.cwd, patterns, self.reach)

    def store_manifest(self, manifest: files.Manifest) -> str:
        return persist(lambda: self.memory.blobs.put_manifest(manifest))

    def load_manifest(self, reference: str) -> files.Manifest:
        return persist(lambda: self.memory.blobs.get_manifest(reference))

    def load(self, reference: str | None) -> bytes:
        return persist(lambda: self.memory.blobs.get_json(reference))

    def clear_log(self) -> None:
        if size_of(self.log):
            remove(self.log)

    def clean_up(self) -> None:
        if self.has_files:
            for kind in ("input", "result", "checkpoint"):
                remove(self.folder.file(self.claim.key, kind))

    @cached_property
    def handed(self) -> Handed:
        if not self.claim.prerequisites:
            return Handed({}, {})
        return persist(lambda: self.memory.history.handed_to(self.claim.key))

    def _write_files(self) -> dict[str, str]:
        self.has_files = True
        key = self.claim.key
        paths = {
            "AGENTTRACE_INPUT": self.folder.file(key, "input"),
            "AGENTTRACE_RESULT": self.folder.file(key, "result"),
            "AGENTTRACE_CHECKPOINT": self.folder.file(key, "checkpoint"),
        }
        for path in paths.values():
            remove(path)
        with paths["AGENTTRACE_INPUT"].open("wb") as file:
            self._write_input(file)
        stored = {
            "AGENTTRACE_RESULT": self.claim.attempt.result,
            "AGENTTRACE_CHECKPOINT": self.claim.checkpoint,
        }
        for name, reference in stored.items():
            if reference:
                paths[name].write_bytes(self.load(reference))
        return {name: str(path) for name, path in paths.items()}

    def _write_input(self, file: BinaryIO) -> None:
        """One result at a time, so that a wide join needs no more memory than a narrow one."""
        file.write(b"{")
        for index, (task, reference) in enumerate(self.handed.results.items()):
            name = json.dumps(task, ensure_ascii=False).encode()
            file.writelines([b", " if index else b"", name, b": ", self.load(reference)])
        file.write(b"}\n")

    def _call(self, step: Step, env: dict[str, str]) -> Call:
        claim = self.claim
        return Call(
            tool=str(step.tool),
            args=step.args,
            run=claim.run.id,
            task=claim.id,
            attempt=claim.attempt.number,
            fence=claim.fence,
            idempotency_key=claim.idempotency_key,
            params=claim.run.params,
            workspace=claim.run.workspace,
            cwd=str(self.cwd),
            env=env,
            log=self.log,
        )


def log_endings(endings: Iterable[tuple[Job, str]]) -> None:
    """One line for the tasks of a batch that ended alike."""
    alike = defaultdict(list)
    for job, what in endings:
        alike[what, job.claim.attempt.number, job.lease.tenant, job.claim.run.id].append(
            job.claim.id
        )
    for (what, attempt, tenant, run), tasks in alike.items():
        about = {"tenant": tenant, "run": run, "task": ",".join(tasks), "attempt": attempt}
        log.info("%s", what, extra=about)
