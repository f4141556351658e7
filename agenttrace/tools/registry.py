"""Registers Python functions as tools."""

import inspect
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, overload

from pydantic import BaseModel, ConfigDict, Field, create_model

from agenttrace.plan.tools import ToolSpec
from agenttrace.states import Effect
from agenttrace.tools.context import Context


@dataclass
class Tool:
    name: str
    function: Callable[..., Any]
    effect: Effect | None
    home: dict[str, Any]
    """The globals of the module that registered it."""

    @property
    def file(self) -> Path | None:
        name = self.home.get("__file__")
        return Path(name).resolve() if name and Path(name).is_file() else None

    def spec(self) -> ToolSpec:
        return ToolSpec(
            name=self.name,
            description=inspect.getdoc(self.function) or "",
            effect=self.effect,
            parameters=self._arguments.model_json_schema(),
        )

    def call(self, context: Context, args: dict[str, Any]) -> Any:
        values: dict[str, Any] = dict.fromkeys(self._context_names, context)
        extra = None
        if args or self.aliases:
            checked = self._arguments.model_validate(args)
            values |= {alias: getattr(checked, name) for name, alias in self.aliases.items()}
            extra = checked.model_extra
        leading = [values.pop(name) for name in self._leading_names]
        if (value := self.function(*leading, **values, **extra or {})) is None:
            return None
        if inspect.isasyncgen(value):
            value = _gathered(value)
        if inspect.isawaitable(value):
            from agenttrace.tools.event_loop import run_to_end

            return run_to_end(value)
        return value

    @cached_property
    def _context_names(self) -> list[str]:
        return [p.name for p in self.parameters if _takes_context(p)]

    @cached_property
    def _leading_names(self) -> list[str]:
        return [p.name for p in self.parameters if p.kind is p.POSITIONAL_ONLY]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Its parameters, by their fields. Raises if it has a signature that is no schema."""
        self._arguments.model_rebuild()  # pydantic puts off a name that it cannot resolve
        return {name: str(field.alias) for name, field in self._arguments.model_fields.items()}

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function, eval_str=True).parameters.values())

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        # Fields go by alias, so that a parameter may be called `json` or `model_name`.
        fields: dict[str, Any] = {
            f"argument_{index}": (
                Any if p.annotation is p.empty else p.annotation,
                Field(... if p.default is p.empty else p.default, alias=p.name),
            )
            for index, p in enumerate(self.parameters)
            if not _takes_context(p) and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self.parameters)
        config = ConfigDict(extra="allow" if takes_any else "forbid")
        return create_model(self.name, __config__=config, **fields)


async def _gathered(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _takes_context(parameter: inspect.Parameter) -> bool:
    unannotated = parameter.annotation is parameter.empty
    return parameter.annotation is Context or (unannotated and parameter.name == "ctx")


REGISTRY: dict[str, Tool] = {}

type EffectName = Literal["none", "idempotent", "external"] | Effect


@overload
def tool[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def tool[F: Callable[..., Any]](
    *, effect: EffectName | None = None, name: str | None = None
) -> Callable[[F], F]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    effect: EffectName | None = None,
    name: str | None = None,
) -> Any:
    """Register a plain or async function. Its signature is the schema of its arguments."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        home = getattr(inspect.unwrap(function), "__globals__", {})
        new = Tool(name or function.__name__, function, Effect(effect) if effect else None, home)
        if (earlier := REGISTRY.get(new.name)) and earlier.file != new.file:
            raise ValueError(
                f"The tool {new.name!r} is defined in both {earlier.file} and {new.file}. "
                "Give one of them another name."
            )
        REGISTRY[new.name] = new
        return function

    return register(function) if function else register
