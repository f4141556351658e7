"""Finds every fault of a plan at once.

The rules that span tasks work on the data as written, so that one bad field hides no other fault.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from agenttrace.errors import Fault, PlanError
from agenttrace.model import Model
from agenttrace.plan.branches import BRANCHING_FIELDS, dead_branches, faults_as_written
from agenttrace.plan.document import MAX_DEPTH, MAX_PLAN_BYTES, Document, Location, layout_advice
from agenttrace.plan.fields import as_list, as_text, is_null, typed
from agenttrace.plan.models import MAX_EXTENSION_TASKS, MAX_TASKS, Extension, Library, Plan, Task
from agenttrace.plan.outline import Found, listed, names_in, steps_in, task_lists
from agenttrace.plan.tools import Catalog
from agenttrace.plan.wording import Wording

M = TypeVar("M", bound=Model)

MAX_CYCLES_SHOWN = 10
PATH_FIELDS = {"inputs", "outputs", "protect", "cwd", "file", "junit", "lists_tests"}
_REFERRING_FIELDS = PATH_FIELDS | {"uses"}
_NESTING = dict, list
PARAM_REFERENCE = re.compile(r"\$\{([^}]*)\}")


class Surroundings(NamedTuple):
    """What a run has already."""

    needs: Mapping[str, list[str]]
    params: Collection[str]
    resources: Collection[str]


def validate_plan(document: Document, catalog: Catalog | None) -> Plan:
    """Without a catalog, its tools are not checked."""
    return _validate(document, catalog, Plan)


def validate_library(document: Document, catalog: Catalog) -> Library:
    """The file has one procedure, a list of them, or `procedures` as a plan has."""
    data = document.data
    if isinstance(data, dict) and "procedures" in data:
        kept = {name: data[name] for name in Library.model_fields if name in data}
        return _validate(document.showing(kept), catalog, Library)
    if not isinstance(data, dict | list):
        fault = Fault("a procedure is a mapping with `id`, `when` and `repair`", line=1)
        raise PlanError([fault], document.name)
    skipped = 1 if isinstance(data, list) else 2
    return _validate(document.showing({"procedures": as_list(data)}, skipped), catalog, Library)


def validate_extension(document: Document, catalog: Catalog, run: Surroundings) -> Extension:
    if isinstance(document.data, list):
        document = document.showing({"tasks": document.data}, skipped=1)
    return _validate(document, catalog, Extension, run)


def _validate(
    document: Document, catalog: Catalog | None, model: type[M], run: Surroundings | None = None
) -> M:
    _check_limits(document, MAX_EXTENSION_TASKS if model is Extension else MAX_TASKS)
    inspection = _Inspection(document, catalog, model, run or Surroundings({}, (), ()))
    valid = inspection.run()
    if not isinstance(valid, model) or inspection.faults:
        raise PlanError(dict.fromkeys(inspection.faults), document.name)
    return valid


def leaves_workspace(folder: str) -> bool:
    return posixpath.normpath(folder).split("/")[0] in ("", "..")


def _check_limits(document: Document, most_tasks: int) -> None:
    def refuse(message: str) -> PlanError:
        return PlanError([Fault(message, line=1 if document.text else None)], document.name)

    if not isinstance(document.data, dict):
        advice = layout_advice(document.text) or "; `agenttrace init` writes one"
        raise refuse(f"a plan is a mapping with a `tasks` list{advice}")
    if isinstance(tasks := document.data.get("tasks"), list) and len(tasks) > most_tasks:
        raise refuse(f"it has {len(tasks):,} tasks, and the limit is {most_tasks:,}")
    level: list[Any] = [document.data]
    size = 0
    for _ in range(MAX_DEPTH + 1):
        values = [v for node in level for v in (node.values() if isinstance(node, dict) else node)]
        texts = [value for value in values if isinstance(value, str)]
        size += sum(map(len, texts)) + len(values) - len(texts)
        if size > MAX_PLAN_BYTES:
            raise refuse(f"it expands to more than {MAX_PLAN_BYTES >> 20} MB")
        if not (level := [value for value in values if isinstance(value, _NESTING)]):
            return
    raise refuse(f"it is nested deeper than {MAX_DEPTH} levels")


class _Inspection:
    def __init__(
        self,
        document: Document,
        catalog: Catalog | None,
        model: type[Model],
        existing: Surroundings,
    ) -> None:
        self.existing = existing
        self.model = model
        self.document = document
        self.catalog = catalog
        self.faults = list(document.faults)
        self.wording = Wording(model)
        self.validators: dict[str, Any] = {}
        self.needing_nothing: set[str] = set()
        self.data = {
            key: value
            for key, value in document.data.items()
            if not str(key).startswith(("x-", ".", "$schema"))
        }

    def run(self) -> Model | None:
        for named_once in (*task_lists(self.data), listed(self.data, "procedures")):
            self._check_dependencies(named_once)
        if self.model is Extension and isinstance(params := self.data.get("params"), dict):
            for name in (str(name) for name in params if name not in self.existing.params):
                self._add(("params", name), f"the run has no parameter {name!r}")
        for location, step, _ in steps_in(self.data):
            self._check_references(location, step)
            if isinstance(step.get("tool"), str) and not is_null(step["tool"]):
                self._check_tool(location, step)
            if isinstance(step.get("result"), dict):
                self._check_schema((*location, "result"), step["result"])
            if isinstance(ask := step.get("ask"), dict) and isinstance(ask.get("schema"), dict):
                self._check_schema((*location, "ask", "schema"), ask["schema"])
        try:
            valid = self.model.model_validate(self.data)
        except ValidationError as error:
            for details in error.errors(include_url=False):
                self._add(details["loc"], self.wording.explain(details))
            self._check_kinds()
            return None
        if isinstance(valid, Plan) and not self.faults:
            for index, message in dead_branches(valid):
                self._add(("tasks", index), message)
            if valid.files == "carried":
                self._check_carried(valid)
        return valid

    def _check_carried(self, plan: Plan) -> None:
        from agenttrace.plan.carrying import faults_of

        lists: dict[Location, list[Task]] = {("tasks",): plan.tasks}
        lists |= {("procedures", n, "repair"): one.repair for n, one in enumerate(plan.procedures)}
        for location, tasks in lists.items():
            for index, task in enumerate(tasks):
                for field, message in faults_of(task, plan.defaults):
                    self._add((*location, index, field), message)

    def _check_kinds(self) -> None:
        """The models ask this only of a step whose fields are all valid."""
        for location, step, model in steps_in(self.data):
            given = {name for name, value in step.items() if not is_null(value)}
            is_link = self.model is Extension and step.keys() == {"id", "needs"}
            # An unknown field is most likely the missing one, misspelt.
            if (
                model
                and not is_link
                and (given & {*model.KINDS} or given <= model.model_fields.keys())
            ):
                for fault in model.faults_of_kind(given):
                    self._add(location, fault)

    def _check_dependencies(self, tasks: Found) -> None:
        first: dict[str, Location] = {}
        graph = {name: list(needs) for name, needs in self.existing.needs.items()}
        needs = [names_in(task.get("needs")) + names_in(task.get("needs_any")) for _, task in tasks]
        for (location, task), needed in zip(tasks, needs, strict=True):
            if not isinstance(name := as_text(task.get("id")), str):
                continue
            if first.setdefault(name, location) != location:
                line = self.document.line_of((*first[name], "id"))
                earlier = f"on line {line}" if line else f"as task {int(first[name][-1]) + 1}"
                self._add((*location, "id"), f"repeated id {name!r} (first {earlier})")
            graph.setdefault(name, []).extend(needed)
        for (location, task), needed in zip(tasks, needs, strict=True):
            for field in ("needs", "needs_any") if any(n not in graph for n in needed) else ():
                for index, name in enumerate(names_in(task.get(field))):
                    if name not in graph:
                        self._unknown((*location, field, index), "dependency", name, graph)
            if not task.keys().isdisjoint(BRANCHING_FIELDS):
                for inner, message in faults_as_written(task, needed, graph):
                    self._add((*location, *inner), message)
        for number, cycle in enumerate(find_cycles(graph), 1):
            shown = cycle if len(cycle) <= 50 else [*cycle[:25], "...", *cycle[-25:]]
            place = next((first[name] for name in cycle if name in first), ())
            more = "; there may be more cycles" if number == MAX_CYCLES_SHOWN else ""
            self._add((*place, "needs"), f"dependency cycle: {' -> '.join(shown)}{more}")

    def _check_references(self, location: Location, step: dict[str, Any]) -> None:
        if step.keys().isdisjoint(_REFERRING_FIELDS):
            return
        for name in names_in(step.get("uses")):
            if name not in (declared := self._declared("resources")):
                self._unknown((*location, "uses"), "resource", name, declared)
        for field in step.keys() & PATH_FIELDS:
            for path in as_list(step[field]):
                for name in PARAM_REFERENCE.findall(path) if isinstance(path, str) else ():
                    # A library's paths are filled by the run that it repairs.
                    if self.model is not Library and name not in (
                        declared := self._declared("params")
                    ):
                        self._unknown((*location, field), "parameter", name, declared)
        if isinstance(cwd := step.get("cwd"), str) and cwd and leaves_workspace(cwd):
            self._add((*location, "cwd"), f"{str(cwd)!r} is not a folder inside the workspace")

    def _declared(self, section: str) -> Collection[str]:
        declared = self.data.get(section)
        return (
            [str(name) for name in declared]
            if isinstance(declared, dict) and self.model is not Extension
            else getattr(self.existing, section)
        )

    def _check_tool(self, location: Location, step: dict[str, Any]) -> None:
        from agenttrace.plan import schemas

        name = str(step["tool"])
        if self.catalog is None:
            return
        if name not in self.catalog:
            advice = "" if self.catalog else "; name the file that defines it with --tools"
            self._unknown((*location, "tool"), "tool", name, self.catalog, advice)
            return
        written = {} if is_null(step.get("args")) else step["args"]
        if not isinstance(written, dict) or (not written and name in self.needing_nothing):
            return
        if name not in self.validators:
            self.validators[name] = schemas.validator(self.catalog[name].parameters)
        arguments, faults = schemas.read_arguments(written, self.validators[name])
        if written:
            step["args"] = arguments
        elif not faults:
            self.needing_nothing.add(name)
        for path, message in faults:
            self._add((*location, "args", *path), f"wrong arguments for {name}: {message}")

    def _check_schema(self, location: Location, schema: dict[str, Any]) -> None:
        from agenttrace.plan import schemas

        if fault := schemas.schema_fault(typed(schema)):
            self._add(location, fault)

    def _unknown(
        self, location: Location, kind: str, name: str, known: Collection[str], advice: str = ""
    ) -> None:
        self._add(location, f"unknown {kind} {name!r}{self.wording.nearest(name, known) or advice}")

    def _add(self, location: Location, message: str) -> None:
        owner, inner = "", location
        if (
            len(location) > 1
            and location[0] in ("tasks", "procedures")
            and type(location[1]) is int
        ):
            kind = str(location[0]).removesuffix("s")
            task = as_list(self.data[location[0]])[location[1]]
            name = as_text(task.get("id")) if isinstance(task, dict) else None
            named = name and isinstance(name, str)
            owner = f"{kind} {str(name)[:200]!r}" if named else f"{kind} {location[1] + 1}"
            inner = location[2:]
        field = ".".join(
            step for step in inner if isinstance(step, str) and not step.startswith("[")
        )
        where = ", ".join(filter(None, (owner, field)))
        self.faults.append(Fault(message, where, self.document.line_of(location)))


def find_cycles(graph: dict[str, list[str]]) -> Iterator[list[str]]:
    """Each cycle as a path in which every task needs the next."""
    places = {name: place for place, name in enumerate(graph)}
    if all(places.get(need, -1) < places[name] for name in graph for need in graph[name]):
        return  # as most plans are written, and many times quicker to see
    for _ in range(MAX_CYCLES_SHOWN):
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
        yield cycle
        graph[cycle[0]] = [name for name in graph[cycle[0]] if name != cycle[1]]
