"""Reads a plan from wherever the caller has it."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from agenttrace.errors import PlanError, Refused
from agenttrace.plan.document import Document
from agenttrace.plan.models import MAX_TASKS, Plan
from agenttrace.plan.params import defaults_of
from agenttrace.plan.tools import NAME_ATTRIBUTE, as_data, name_of, task_as_data
from agenttrace.states import MAIN_TASK
from agenttrace.system.disk import make_folder
from agenttrace.tools.registry import REGISTRY

LARGE_TASKS = 200

PlanSource: TypeAlias = Plan | Mapping[str, Any] | str | os.PathLike[str]


def read_plan(source: PlanSource) -> tuple[Document, Path]:
    """The plan, and the folder that its `workspace` is relative to."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        document = Document.from_file(path)
        if isinstance(document.data, dict):
            document.data.setdefault("name", path.stem[:200])
        return document, path.absolute().parent
    return Document(as_data(source)), Path.cwd()


def read_start(
    source: PlanSource | Callable[..., Any],
    args: Mapping[str, Any] | None,
    params: Mapping[str, Any] | None,
    budget: Mapping[str, float] | None,
    fields: Mapping[str, Any],
) -> tuple[Document, Path]:
    """With `args`, a text that names no file is the name of a tool."""
    is_name = isinstance(source, str) and args is not None and not os.path.exists(source)
    if callable(source) or is_name:
        if (
            callable(source)
            and not hasattr(source, NAME_ATTRIBUTE)
            and name_of(source) not in REGISTRY
        ):
            raise Refused(f"The function {name_of(source)} is no tool. Put `@tool` on it.")
        task = task_as_data(source, args, fields) | {"id": MAIN_TASK}
        source = {"name": task["tool"], "tasks": [task]}
        source |= {"files": task.pop("files")} if "files" in task else {}
        source |= {"params": dict.fromkeys(params)} if params else {}
    elif given := [*["args"] * (args is not None), *fields]:
        raise Refused(f"`{given[0]}` is for starting a tool. In a plan, give it to a task.")
    document, folder = read_plan(source)
    if budget is not None and isinstance(document.data, dict):
        document.data["budget"] = as_data(budget)
    return document, folder


def is_carried(document: Document) -> bool:
    return isinstance(document.data, dict) and document.data.get("files") == "carried"


def head_of(document: Document, names_tools: bool) -> Plan | None:
    """The name, workspace and parameters of a plan that is best checked once, by the API.

    That is a large one, or one with tools, which needs the fleet anyway. A file is always checked
    here, where its faults can be given by line.
    """
    data = document.data
    tasks = data.get("tasks") if isinstance(data, dict) and not document.text else None
    least = 1 if names_tools else LARGE_TASKS
    if not (isinstance(tasks, list) and least <= len(tasks) <= MAX_TASKS):
        return None
    with suppress(ValidationError):
        return head_in(data)
    return None


def head_in(written: Mapping[str, Any]) -> Plan:
    head = {name: written[name] for name in ("name", "workspace", "params") if name in written}
    return Plan.model_validate(head | {"tasks": [{"id": "any", "run": "true"}]})


def files_defining(tools: set[str]) -> list[str]:
    """Where this process got those tools from, so that the local fleet can load them too."""
    files = (REGISTRY[name].file for name in sorted(tools) if name in REGISTRY)
    return [str(file) for file in files if file]


def workspace_of(plan: Plan, given: str | os.PathLike[str] | None, folder: Path) -> Path:
    if given is not None:
        return Path(os.path.abspath(Path(given).expanduser()))
    return Path(os.path.abspath(folder / Path(plan.workspace or "").expanduser()))


def idle_patterns(plan: Plan, folder: Path) -> list[str]:
    """Advice on patterns that match nothing, where no task could make the files first."""
    from agenttrace.graph.files.boundaries import Reach
    from agenttrace.graph.files.digests import unmatched
    from agenttrace.plan.remarks import matches_nothing
    from agenttrace.plan.spec import fill_paths, merged
    from agenttrace.system.settings import find_home

    workspace, reach = workspace_of(plan, None, folder), Reach(find_home())
    params = defaults_of(plan.params)
    found: dict[str, str] = {}
    seen = set()
    for task in (merged(plan.defaults, own) for own in plan.tasks if not own.prerequisites):
        for field in ("protect", "inputs"):
            if (key := (field, task.cwd, *getattr(task, field))) not in seen:
                seen.add(key)
                with suppress(KeyError, OSError, PlanError):  # a run has the last word on those
                    fill_paths(filled := task.model_copy(), params)
                    for idle in unmatched(
                        workspace / (filled.cwd or ""), getattr(filled, field), reach
                    ):
                        found.setdefault(*matches_nothing(field, idle, task.id))
    return [subject + rest for subject, rest in found.items()]


def make_workspace(workspace: Path) -> None:
    try:
        if not workspace.is_dir():
            make_folder(workspace)
    except OSError as error:
        raise Refused(f"The workspace {workspace} cannot be made: {error.strerror}.") from None


@contextmanager
def sending(source: Any, workers: Callable[[], AbstractContextManager[None]]) -> Iterator[Any]:
    """What to send of a file or of data that the API is to judge. Its faults name the file."""
    document = read_plan(source)[0]
    data = document.data
    names_tools = "tool" in (document.text or json.dumps(data))  # only workers know the tools
    try:
        with workers() if names_tools else nullcontext():
            yield document.text or data
    except PlanError as error:
        raise PlanError(error.faults, document.name) from None


def plan_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    extensions = {"patternProperties": {r"^(x-|\.|\$schema$)": True}}
    return dialect | Plan.model_json_schema() | extensions
