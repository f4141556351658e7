"""A plan as its author wrote it. `validation` holds the rules that span tasks."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from agenttrace.model import Model
from agenttrace.plan.fields import (
    Command,
    Duration,
    FilledText,
    Id,
    JsonObject,
    Names,
    Paths,
    Pattern,
    Plain,
    Pool,
    Rate,
    Text,
    VariableName,
    as_list,
    is_null,
)
from agenttrace.plan.tools import name_of
from agenttrace.states import Effect

DEFAULT_POOL = "default"
DEFAULT_CHECK_TIMEOUT = 600.0
MAX_CAPACITY = 1_000_000
MAX_TASKS = 200_000
MAX_REPAIR_TASKS = 100
MAX_EXTENSION_TASKS = 5000  # it is one write, during which the database serves nobody else
MAX_PROCEDURES = 1000
MAX_BUDGET_COST = 10**9
MAX_BUDGET_TOKENS = 10**15
MIN_LEASE_SECONDS = 1.0  # below this, an ordinary pause of the machine would interrupt tasks


class PlanModel(Model):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if {Plain, type(None)}.isdisjoint(map(type, data.values())):
            return data
        # `id: null` is the text that it looks like.
        return {k: v for k, v in data.items() if not is_null(v) or (k == "id" and v)}


class Step(PlanModel):
    """Something that a worker can run: a command, or a tool with its arguments."""

    run: Command | None = None
    """A string for `sh -c`, or a list of arguments."""
    tool: Annotated[FilledText | None, BeforeValidator(name_of)] = None
    """The name of a registered Python tool."""
    args: JsonObject = Field(default_factory=dict)
    """The tool's arguments."""
    stop_on_error: bool | None = None
    """End a script at its first failing line, as `sh -e` does. By default as for its task."""

    KINDS: ClassVar[tuple[str, ...]] = ("run", "tool")
    BESIDE: ClassVar[dict[str, str]] = {"args": "tool"}
    """Fields that only have a meaning beside another."""

    @classmethod
    def faults_of_kind(cls, given: Collection[str]) -> list[str]:
        """From the names of the fields, so that it can be asked even if their values are wrong."""
        faults = [
            f"`{field}` only has a meaning beside `{owner}`"
            for field, owner in cls.BESIDE.items()
            if field in given and owner not in given
        ]
        is_one = sum(kind in given for kind in cls.KINDS) == 1
        return faults if is_one else [f"needs exactly one of {', '.join(cls.KINDS)}"]

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        for fault in _faults_of_kind(type(self), frozenset(self.model_fields_set)):
            raise ValueError(fault)
        return self


@lru_cache(100)  # the tasks of a large plan mostly give the same fields
def _faults_of_kind(model: type[Step], given: frozenset[str]) -> list[str]:
    return model.faults_of_kind(given)


class Check(Step):
    """Something that the verifier observes for itself."""

    junit: FilledText | None = None
    """The JUnit reports that `run` must write afresh, with no failure: a file, folder or glob."""
    min_tests: int = Field(default=1, ge=0)
    """How many tests in them must have run."""
    must_pass: Paths = Field(default_factory=list)
    """Tests, classes or files in them that must have run and passed."""
    keep_tests: bool = False
    """Every test that ran before the task's first attempt must now run and pass."""
    file: FilledText | None = None
    """A file that must exist."""
    contains: Text | None = None
    sha256: Text | None = None
    result: JsonObject | None = None
    """A JSON Schema that the task's result must fit."""
    timeout: Duration = Field(default=DEFAULT_CHECK_TIMEOUT, gt=0)

    KINDS = ("run", "file", "result", "tool")
    BESIDE: ClassVar[dict[str, str]] = {
        "args": "tool",
        "junit": "run",
        "contains": "file",
        "sha256": "file",
        **dict.fromkeys(("min_tests", "must_pass", "keep_tests"), "junit"),
    }

    @field_validator("sha256")
    @classmethod
    def _is_a_digest(cls, digest: str) -> str:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", digest):
            raise ValueError("must be 64 hexadecimal digits")
        return digest.lower()


class Probe(Step):
    """Asks the outside world whether an effect happened. It answers `done` or `absent`."""

    after: Duration = 0.0
    """How long after the attempt ended to ask."""
    timeout: Duration = Field(default=DEFAULT_CHECK_TIMEOUT, gt=0)


def _text_means_run(value: Any) -> Any:
    if isinstance(value, str):
        return {"run": value}
    return {"tool": value} if callable(value) else value


def _checks(value: Any) -> Any:
    return [_text_means_run(check) for check in as_list(value)]


def _blank_means_empty(value: Any) -> Any:
    return "" if value is None else value


def _blank_means_required(value: Any) -> Any:
    return None if is_null(value) else value


def _parameter_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError(f"{name!r} is no parameter name; use A-Z, a-z, 0-9, '_' and '-'")
    return name


Params = dict[
    Annotated[Text, AfterValidator(_parameter_name)],
    Annotated[Text | None, BeforeValidator(_blank_means_required)],
]


class Budget(PlanModel):
    """Once either is reached, no new step or task starts until it is raised."""

    cost: float | None = Field(default=None, gt=0, le=MAX_BUDGET_COST)
    tokens: int | None = Field(default=None, gt=0, le=MAX_BUDGET_TOKENS)
    """Input and output together."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("needs a cost or tokens")
        return self


class TaskOptions(PlanModel):
    """The task fields that a plan's `defaults` may set."""

    title: Text | None = None
    effect: Effect | None = None
    """`none` only reads, `idempotent` is safe to repeat, and `external` is not."""
    reconcile: Annotated[
        Probe | None, BeforeValidator(_text_means_run, json_schema_input_type=Probe | str | None)
    ] = None
    verify: Annotated[
        list[Check],
        BeforeValidator(_checks, json_schema_input_type=list[Check | str] | Check | str),
    ] = Field(default_factory=list)
    """Checks, in order. All must pass."""
    inputs: Paths = Field(default_factory=list)
    """Files that the task reads, hashed as evidence."""
    outputs: Paths = Field(default_factory=list)
    """Files that the task must leave, hashed as evidence."""
    protect: Paths = Field(default_factory=list)
    """Files that the task must leave unchanged."""
    retries: int = Field(default=0, ge=0, le=1_000_000)
    """Further tries after a failure."""
    backoff: Duration = 1.0
    """The delay before the first retry. It doubles, up to five minutes."""
    timeout: Annotated[Duration, Field(gt=0)] | None = None
    """The limit for one attempt."""
    deadline: Annotated[Duration, Field(gt=0)] | None = None
    """The limit for all attempts, from the start of the first."""
    fresh_for: Annotated[Duration, Field(gt=0)] | None = None
    """How long a verification holds."""
    lease: Annotated[Duration, Field(ge=MIN_LEASE_SECONDS)] | None = None
    """How long a silent worker keeps the task."""
    budget: Budget | None = None
    """For what the task and its children spend."""
    optional: bool = False
    """If it fails, its dependents and the run go on."""
    priority: int = Field(default=0, ge=-(10**9), le=10**9)
    """Higher goes first."""
    pool: Pool = DEFAULT_POOL
    uses: Names = Field(default_factory=list)
    """Resources that the task holds."""
    approval: bool = False
    """Wait for an operator before starting."""
    env: dict[VariableName, Annotated[Text, BeforeValidator(_blank_means_empty)]] = Field(
        default_factory=dict
    )
    secrets: Names = Field(default_factory=list)
    """Variables of the worker that it needs. Their values are masked in all that is stored."""
    cwd: FilledText | None = None
    """A folder inside the workspace."""
    stop_on_error: bool | None = None
    """End its script, and those of its checks and probe, at the first failing line."""
    sandbox: bool = False
    """Run its command, checks and probe isolated. Python tools are not covered."""
    network: bool = False
    """Let it use the network from inside the sandbox."""


class Task(TaskOptions, Step):
    id: Id
    needs: Names = Field(default_factory=list)
    """The tasks that must be verified first."""
    agent: FilledText | None = None
    """Instructions for an outside agent, which claims the task itself."""

    lists_tests: FilledText | None = None
    """JUnit reports that `run` writes. The result names their tests, whether they pass or not."""

    KINDS = ("run", "tool", "agent")
    BESIDE: ClassVar[dict[str, str]] = {"args": "tool", "lists_tests": "run"}


class Symptom(PlanModel):
    """What a failure must look like. All that is given must fit."""

    output: Pattern | None = None
    """An RE2 pattern. Its named groups reach the repair as AGENTTRACE_MATCH_<NAME>."""
    exit_code: int | None = Field(default=None, ge=-255, le=255)
    tool: FilledText | None = None
    signature: Annotated[Text, Field(pattern="^[0-9a-f]{16}$")] | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("needs at least one of output, exit_code, tool, signature")
        return self


class Procedure(PlanModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: Id
    title: Text | None = None
    when: Symptom
    precondition: Annotated[
        Check | None, BeforeValidator(_text_means_run, json_schema_input_type=Check | str | None)
    ] = Field(default=None, alias="if")
    """A check that must pass, or the procedure is turned down."""
    repair: list[Task] = Field(min_length=1, max_length=MAX_REPAIR_TASKS)
    """Tasks that run one after another, before the failed task runs again."""


class Resource(PlanModel):
    capacity: int = Field(default=MAX_CAPACITY, ge=1, le=MAX_CAPACITY)
    """How many tasks may hold it at once."""
    rate: Rate | None = None
    """How many of its tasks may start in any period of that length, such as `50/m`."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("needs a capacity or a rate")
        return self


def _number_means_capacity(value: Any) -> Any:
    return value if isinstance(value, dict | Resource) else {"capacity": value}


class Origin(PlanModel):
    """Which model wrote a plan. Its commands are held for an operator."""

    model: FilledText = Field(max_length=200)
    prompt: Text = Field(default="", max_length=200_000)
    tries: int = Field(default=1, ge=1, le=1000)
    input_tokens: int | None = Field(default=None, ge=0, lt=2**53)
    output_tokens: int | None = Field(default=None, ge=0, lt=2**53)


class Plan(PlanModel):
    name: FilledText = Field(default="plan", max_length=200)
    goal: Text = Field(default="", max_length=10_000)
    workspace: FilledText | None = None
    """Where commands run, relative to the plan's file."""
    params: Params = Field(default_factory=dict)
    """Each parameter's default. Null means that it is required."""
    resources: dict[
        Id,
        Annotated[
            Resource, BeforeValidator(_number_means_capacity, json_schema_input_type=Resource | int)
        ],
    ] = Field(default_factory=dict)
    defaults: TaskOptions = Field(default_factory=TaskOptions)
    tasks: list[Task] = Field(min_length=1)
    procedures: list[Procedure] = Field(default_factory=list, max_length=MAX_PROCEDURES)
    """Repairs that are approved for the runs of this plan."""
    budget: Budget | None = None
    """For what the whole run spends."""
    origin: Origin | None = None

    @field_validator("params")
    @classmethod
    def _names_fit_variables(cls, params: dict[str, str | None]) -> dict[str, str | None]:
        seen: dict[str, str] = {}
        for name in params:
            if (twin := seen.setdefault(param_variable(name), name)) != name:
                raise ValueError(f"{twin!r} and {name!r} would both be {param_variable(name)}")
        return params

    def as_yaml(self) -> str:
        import yaml

        return yaml.safe_dump(self.as_written(), allow_unicode=True, sort_keys=False)

    def as_written(self) -> dict[str, Any]:
        """JSON data that leaves out what the author left out, so `defaults` still apply."""
        return self.model_dump(mode="json", exclude_unset=True)


class Library(PlanModel):
    """A file for `procedure add`."""

    defaults: TaskOptions = Field(default_factory=TaskOptions)
    procedures: list[Procedure] = Field(min_length=1, max_length=MAX_PROCEDURES)


class Link(PlanModel):
    """Further prerequisites for a task that the run has already."""

    id: Id
    needs: Names = Field(min_length=1)


def _kind_of_entry(entry: Any) -> str:
    is_link = isinstance(entry, Link) or (
        isinstance(entry, dict) and entry.keys() == {"id", "needs"}
    )
    return "[link]" if is_link else "[task]"


class Extension(PlanModel):
    name: Text = ""
    goal: Text = ""
    params: Params = Field(default_factory=dict)
    """The run must have them, and its values hold."""
    defaults: TaskOptions = Field(default_factory=TaskOptions)
    tasks: list[
        Annotated[
            Annotated[Task, Tag("[task]")] | Annotated[Link, Tag("[link]")],
            Discriminator(_kind_of_entry),
        ]
    ] = Field(min_length=1, max_length=MAX_EXTENSION_TASKS)


def param_variable(name: str) -> str:
    return "AGENTTRACE_PARAM_" + name.upper().replace("-", "_")
