"""Points runs at the place where their files are now."""

import os

from agenttrace.graph.database.connection import Row
from agenttrace.graph.manager import Memory
from agenttrace.graph.store.runs.relocation import Move
from agenttrace.states import RunState
from agenttrace.views.files import CARRIED

ACTOR = "move"


def follow_move(memory: Memory, move: Move) -> None:
    """Doing it again changes nothing."""
    (_, _), (original, _) = move.folders
    for run in memory.graph.read("unmoved_runs", move=move.id):
        with memory.graph.containing(run["key"]):
            # The project may have been named by way of a link.
            names = (run["workspace"], os.path.realpath(run["workspace"]))
            inside = [move.followed(name) for name in names if move.followed(name) != name]
            is_carried = run["workspace"].startswith(CARRIED)
            if move.is_copy and not run["has_ended"]:
                _warn_of_original(memory, run, original, is_shared=not (inside or is_carried))
            if inside and not is_carried:
                if run["has_agents"]:  # its attempts name folders too
                    memory.archive.bring_back(run["id"])
                memory.control.move(run["key"], inside[0], move, ACTOR, when_idle=False)


def _warn_of_original(memory: Memory, run: Row, original: str, is_shared: bool) -> None:
    risks = ["an external effect can happen twice"] * bool(run["effects"])
    risks += [f"both work in {run['workspace']}"] * is_shared
    said = " and ".join(risks) or "an effect under `once` can happen twice"
    memory.graph.warn(
        run["key"], f"This is a copy of a run in {original}. ", f"If both go on, {said}."
    )
    if risks and run["state"] == RunState.RUNNING:
        memory.control.set_paused(run["id"], True, ACTOR)
