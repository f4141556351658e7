"""What a request may bring along for a carried run."""

import os

from agenttrace.api.access import Caller
from agenttrace.api.requests import Body
from agenttrace.errors import Forbidden, Refused
from agenttrace.graph.store.carried.cargoes import checked
from agenttrace.plan.models import Plan
from agenttrace.plan.tools import ToolSpec
from agenttrace.states import SandboxRule
from agenttrace.views.files import CARRIED, Cargo, Toolkit, Tree


class Sent(Body):
    files: Tree | None = None
    """For `files: carried`: the run's inputs by their paths, as `POST /files` gives them."""
    tools: Toolkit | None = None
    """The Python tools that it brings along. That needs a token with a shell."""

    @property
    def is_given(self) -> bool:
        return self.files is not None or self.tools is not None


def specs_of(caller: Caller, tools: Toolkit | None) -> dict[str, ToolSpec]:
    """Of tools that the caller may send."""
    if not tools:
        return {}
    from agenttrace.plan.schemas import schema_fault

    if not caller.shell:
        raise Forbidden(
            "Tool files are code, so only a token that may run shell commands can send them."
        )
    if caller.memory.graph.sandbox_rule() is not SandboxRule.OPTIONAL:
        raise Forbidden("This tenant must use the sandbox, which does not cover Python tools.")
    try:
        tools.model_dump_json()
    except ValueError as error:
        raise Refused(f"The tools cannot be stored: {error}.") from None
    for name, spec in tools.specs.items():
        if fault := schema_fault(spec.parameters):
            raise Refused(f"The `parameters` of the tool {name[:200]!r} {fault[:500]}.")
    return tools.specs


def cargo_in(caller: Caller, sent: Sent, earlier: Cargo | None = None) -> Cargo:
    """What is left out stays as it was `earlier`."""
    specs_of(caller, sent.tools)
    cargo, earlier = checked(Cargo(files=sent.files or {}, tools=sent.tools)), earlier or Cargo()
    files = earlier.files if sent.files is None else cargo.files
    return Cargo(files=files, tools=cargo.tools or earlier.tools)


def cargo_for(caller: Caller, plan: Plan, sent: Sent) -> Cargo | None:
    """None for a plan that works in a shared folder."""
    if plan.files == "carried":
        return cargo_in(caller, sent)
    if sent.is_given:
        raise Refused("Only a plan with `files: carried` is sent `files` and `tools`.")
    return None


def carried_from(folder: str | None) -> str:
    """A carried run's workspace. No process of the fleet opens it."""
    return CARRIED + (os.path.normpath(folder) if folder else "")
