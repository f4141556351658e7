"""A plan as its author wrote it. `validation` holds the rules that span tasks."""

from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)
from typing_extensions import Self

from agenttrace.plan.fields import (
    Duration,
    FilledText,
    Id,
    Names,
    Paths,
    Pattern,
    Pool,
    Rate,
    Text,
    VariableName,
    as_list,
    one_or_many,
)
from agenttrace.plan.params import Params
from agenttrace.plan.steps import (
    Check,
    Checks,
    Condition,
    PlanModel,
    Reconcile,
    Step,
    Undo,
    text_means_run,
)
from agenttrace.plan.waits import Ask, SignalName, Wait
from agenttrace.states import Effect

DEFAULT_POOL = "default"
MAX_CAPACITY = 1_000_000
MAX_TASKS = 200_000
MAX_REPAIR_TASKS = 100
MAX_EXTENSION_TASKS = 5000  # it is one write, during which the database serves nobody else
MAX_PROCEDURES = 1000
MAX_BUDGET_COST = 10**9
MAX_BUDGET_TOKENS = 10**15
NOT_FOR_WAITS = {"timeout": "; use `deadline`", "reconcile": "", "undo": "", "signal_urls": ""}
MIN_LEASE_SECONDS = 1.0  # below this, an ordinary pause of the machine would interrupt tasks


def _blank_means_empty(value: Any) -> Any:
    return "" if value is None else value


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
    reconcile: Reconcile = None
    verify: Checks = Field(default_factory=list)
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
    claim_within: Annotated[Duration, Field(gt=0)] | None = None
    """How long an agent's task may be ready and unclaimed, before it fails."""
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
    probes_read_files: bool = True
    """With `files: carried`: false lets its probes decide even if its folder was lost."""


class Task(TaskOptions, Step):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: Id
    needs: Names = Field(default_factory=list)
    """The tasks that must be verified first."""
    needs_any: Names = Field(default_factory=list)
    """Tasks that must each be verified or skipped first. If all are skipped, so is this one."""
    condition: Annotated[
        Condition | None,
        BeforeValidator(text_means_run, json_schema_input_type=Condition | str | None),
    ] = Field(default=None, alias="if")
    """A check that must hold, or the task is skipped."""
    agent: FilledText | None = None
    """Instructions for an outside agent, which claims the task itself."""
    wait: Wait | None = None
    """A duration, or a signal, whose value is the task's result."""
    ask: Ask | None = None
    """A question for an operator, whose answer is the task's result."""
    undo: Annotated[
        Undo | None, BeforeValidator(text_means_run, json_schema_input_type=Undo | str | None)
    ] = None
    """What takes its effect back if the run is undone."""
    signal_urls: Annotated[
        list[SignalName], BeforeValidator(as_list), one_or_many({"type": "string"})
    ] = Field(default_factory=list)
    """Signals whose addresses it gets, as AGENTTRACE_SIGNAL_URL_<NAME>."""
    lists_tests: FilledText | None = None
    """JUnit reports that `run` writes. The result names their tests, whether they pass or not."""

    KINDS = ("run", "tool", "agent", "wait", "ask")
    BESIDE: ClassVar[dict[str, str]] = {"args": "tool", "lists_tests": "run"}

    @classmethod
    def faults_of_kind(cls, given: Collection[str]) -> list[str]:
        faults = super().faults_of_kind(given)
        if "wait" in given or "ask" in given:
            faults += [
                f"a task that only waits has no `{field}`{advice}"
                for field, advice in NOT_FOR_WAITS.items()
                if field in given
            ]
        if "agent" in given and "signal_urls" in given:
            faults.append("an agent gets a signal's address with `agenttrace signal --url`")
        if "claim_within" in given and "agent" not in given:
            faults.append("`claim_within` only has a meaning beside `agent`")
        return faults

    @property
    def only_waits(self) -> bool:
        return self.wait is not None or self.ask is not None

    @property
    def prerequisites(self) -> list[str]:
        return [*self.needs, *self.needs_any] if self.needs_any else self.needs

    @property
    def full_condition(self) -> Condition | None:
        """With its `of`, if that goes without saying."""
        if self.condition and not self.condition.of and len(self.prerequisites) == 1:
            return self.condition.model_copy(update={"of": self.prerequisites[0]})
        return self.condition


class Symptom(PlanModel):
    """What a failure must look like. All that is given must fit."""

    output: Pattern | None = None
    """An RE2 pattern. Its named groups reach the repair as AGENTTRACE_MATCH_<NAME>."""
    complaint: Pattern | None = None
    """As `output`, but looked for only in the failure's most telling line."""
    exit_code: int | None = Field(default=None, ge=-255, le=255)
    tool: FilledText | None = None
    signature: Annotated[Text, Field(pattern="^[0-9a-f]{16}$")] | None = None
    same_fault: bool = False
    """Also any failure that is taken for the same fault as the one with this signature."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.same_fault and not self.signature:
            raise ValueError("same_fault needs a signature")
        if not self.model_fields_set - {"same_fault"}:
            raise ValueError("needs at least one of output, complaint, exit_code, tool, signature")
        return self


class Procedure(PlanModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: Id
    title: Text | None = None
    when: Symptom
    precondition: Annotated[
        Check | None, BeforeValidator(text_means_run, json_schema_input_type=Check | str | None)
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
    files: Literal["shared", "carried"] = "shared"
    """With `carried`, each task gets a folder of its own, and hosts need share none."""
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
    on_failure: Literal["stop", "undo"] = "stop"
    """With `undo`, what took effect is undone if the run fails."""
    origin: Origin | None = None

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
