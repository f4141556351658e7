"""`claim --exec`: runs a command as the agent, under a guard like an executor's own tools."""

import json
import os
import sys
import tempfile
from pathlib import Path

from pydantic_core import from_json

from agenttrace.cli.output import inert, tell
from agenttrace.client.claim import Claim
from agenttrace.errors import ClaimLost, Refused
from agenttrace.plan.params import param_variable
from agenttrace.states import Outcome
from agenttrace.system.settings import find_home
from agenttrace.views.claims import Assignment, ClaimView
from agenttrace.workers.guard import protocol
from agenttrace.workers.guard.handle import GuardHandle, Interrupted
from agenttrace.workers.tools.logs import excerpt_of, size_of

TICK_SECONDS = 0.1
KEPT_LOG_BYTES = 1 << 20
STOP_GRACE_SECONDS = 2.0


def execute(claim: Claim, task: Assignment, command: str) -> ClaimView:
    with tempfile.TemporaryDirectory(prefix="agenttrace-") as name:
        folder = Path(name)
        try:
            code = _run(claim, task, command, folder)
        except (KeyboardInterrupt, Refused):
            claim.unclaim(log=excerpt_of(folder / "log", KEPT_LOG_BYTES))
            raise
        except ClaimLost:
            if claim.status().outcome not in (Outcome.SUCCEEDED, Outcome.REJECTED):
                raise
            return claim.submit()  # the command has submitted by itself
        if size_of(folder / "checkpoint") and _checkpoint(folder, ...) is ...:
            tell("The checkpoint is not JSON, so it was not stored.")
        log = excerpt_of(folder / "log", KEPT_LOG_BYTES)
        if code == os.EX_TEMPFAIL:
            return claim.unclaim(later=task.backoff_seconds, log=log)
        if code:
            return claim.fail(f"exited with status {code}", log=log)
        try:
            result = _read_json(folder / "result") if size_of(folder / "result") else None
        except ValueError as error:
            return claim.fail(f"its result is not JSON: {error}", log=log)
        return claim.submit(result, log=log)


def _run(claim: Claim, task: Assignment, command: str, folder: Path) -> int:
    """The guard ends the command's whole process tree, also if this process is killed."""
    guard = GuardHandle(folder)
    log, saved = folder / "log", task.checkpoint
    log.touch()
    env = {**os.environ, **_variables(claim, task, folder)}
    try:
        guard.send(protocol.Spawn(["/bin/sh", "-c", command], str(task.cwd), env, str(log), False))
        with claim.kept(task.lease_seconds or 1) as is_held, log.open(errors="replace") as output:
            while is_held():
                answer = guard.receive(TICK_SECONDS)
                print(inert(output.read()), end="", file=sys.stderr, flush=True)
                if (checkpoint := _checkpoint(folder, saved)) != saved:
                    claim.save(saved := checkpoint)
                if isinstance(answer, protocol.NotStarted):
                    raise Refused(f"The command could not start: {answer.error}.")
                if isinstance(answer, protocol.Exited):
                    return answer.code
        raise ClaimLost("The claim was lost, so the command has been stopped.")
    except Interrupted:
        raise Refused("The command's guard died, so the command has been stopped.") from None
    finally:
        guard.stop(STOP_GRACE_SECONDS)
        guard.close()


def _read_json(path: Path) -> object:
    return from_json(path.read_bytes(), allow_inf_nan=False)


def _checkpoint(folder: Path, earlier: object) -> object:
    try:
        return _read_json(folder / "checkpoint")
    except (OSError, ValueError):
        return earlier  # there is none, or it is being written


def _variables(claim: Claim, task: Assignment, folder: Path) -> dict[str, str]:
    (folder / "input").write_text(json.dumps(task.results))
    (folder / "assignment").write_text(task.model_dump_json(), encoding="utf-8")
    if task.checkpoint is not None:
        (folder / "checkpoint").write_text(json.dumps(task.checkpoint))
    values = {
        "CLAIM": claim.id,
        "RUN": task.run,
        "TASK": task.task,
        "ATTEMPT": task.attempt,
        "INSTRUCTIONS": task.instructions,
        "IDEMPOTENCY_KEY": task.idempotency_key,
        "FENCE": task.fence,
        "HOME": find_home(),  # the command may work outside the folder that leads to the fleet
        **{name.upper(): folder / name for name in ("input", "result", "checkpoint", "assignment")},
    }
    return {
        **task.env,
        **{param_variable(name): value for name, value in task.params.items()},
        **{f"AGENTTRACE_{name}": str(value) for name, value in values.items()},
    }
