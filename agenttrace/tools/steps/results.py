"""Stores a step's result as JSON, and gives it back with its type.

The first entry gets what a later one would, so the code cannot tell the two apart. A record's
`form` is empty for the declared type, `json` for plain data, and else the name of a class.
"""

import dataclasses
import inspect
import json
import sys
import typing
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from types import CodeType
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from agenttrace.text.masking import Mask

PLAIN = "json"
_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_SCALARS = (str, int, float, bool, type(None))
_KNOWN_BY_CLASS = (
    *(BaseModel, Enum, date, time, timedelta, Decimal, UUID, PurePath),
    *(bytes, tuple, set, frozenset),
)

to_json = json.JSONEncoder(default=to_jsonable_python, allow_nan=False).encode


class Unfit(ValueError):
    """A result cannot be stored, or what is stored is not what the code now expects."""


def return_type(fn: Callable[..., Any]) -> Any:
    while isinstance(fn, partial):
        fn = fn.func
    if isinstance(fn, type):
        return fn
    hint = getattr(fn, "__annotations__", {}).get("return", Any)
    if isinstance(hint, str):
        inner = inspect.unwrap(fn) if hasattr(fn, "__wrapped__") else fn
        try:
            hint = eval(_compiled(hint), getattr(inner, "__globals__", {}))
        except Exception:  # such as a name that is imported only for type checkers
            return Any
    if hint is None or isinstance(hint, type):
        return hint
    is_awaited = typing.get_origin(hint) in (Awaitable, Coroutine)
    return typing.get_args(hint)[-1] if is_awaited else hint


@lru_cache(1000)
def _compiled(hint: str) -> CodeType:
    return compile(hint, "<annotation>", "eval")


def require_storable(value: Any, mask: Mask, around: tuple[int, ...] = ()) -> None:
    """Refuses what JSON would lose without a word, and secrets that it would only disguise."""
    if type(value) in _SCALARS or id(value) in around:
        return
    around = (*around, id(value))
    if hasattr(type(value), "get_secret_value"):
        raise Unfit(f"its result has a {type(value).__name__}, which would come back as stars")
    if isinstance(value, bytes | bytearray) and (names := mask.names_in(bytes(value))):
        raise Unfit(f"its result has the secret {names[0]} in bytes; return it as text")
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if (
                field.exclude
                and name in value.model_fields_set
                and getattr(value, name) != field.default
            ):
                raise Unfit(f"its result's field {name} is excluded from JSON, and would be lost")
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value)):
        value = getattr(value, "__dict__", {})
    parts = value.values() if isinstance(value, dict) else value
    for part in parts if isinstance(value, dict | list | tuple | set | frozenset) else ():
        require_storable(part, mask, around)


def encode(value: Any, declared: Any) -> tuple[str, str, Any]:
    """Its JSON, its form, and what a replay will return."""
    if value is None:
        return "null", "", None
    kind = type(value)
    if kind in _SCALARS and declared in (kind, Any, None):
        with suppress(ValueError):
            return to_json(value), "" if declared is kind else PLAIN, value
    has_class = isinstance(value, _KNOWN_BY_CLASS) or dataclasses.is_dataclass(value)
    named = f"{kind.__module__}:{kind.__qualname__}"
    for form, hint in (("", declared), (named, _class_named(named) if has_class else Any)):
        if adapter := adapter_for(hint):
            with suppress(ValueError, TypeError):
                text = to_json(
                    adapter.dump_python(
                        value, mode="json", by_alias=True, round_trip=True, warnings="error"
                    )
                )
                if type(again := adapter.validate_json(text)) is kind or form or not has_class:
                    return text, form, again
    try:
        return (text := to_json(value)), PLAIN, json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise Unfit(f"its result is not JSON: {error}") from None


def decode(text: str, form: str, declared: Any) -> Any:
    hint = Any if form == PLAIN or text == "null" else _class_named(form) if form else declared
    if hint is str and text.startswith('"'):  # pydantic refuses half of a surrogate pair
        return json.loads(text)
    if not (adapter := adapter_for(hint)):
        if form not in ("", PLAIN) and text != "null":
            raise Unfit(f"its result is a {form}, which this code does not have")
        return json.loads(text)
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"])
        raise Unfit(f"its result is no {error.title}: {place}{first['msg']}") from None


def adapter_for(hint: Any) -> TypeAdapter[Any] | None:
    """None for a type that says nothing, or that pydantic cannot read."""
    if hint is Any:
        return None
    try:
        return _adapter(hint)
    except TypeError:  # it cannot be hashed
        return _adapter.__wrapped__(hint)


@lru_cache(1000)
def _adapter(hint: Any) -> TypeAdapter[Any] | None:
    for config in (_CONFIG, None):  # a model has its own, and refuses another
        with suppress(PydanticUserError, NameError, TypeError):
            (adapter := TypeAdapter(hint, config=config)).rebuild()
            return adapter
    return None


def _class_named(form: str) -> Any:
    """Only among what is loaded: nothing that is stored can cause an import."""
    module, _, name = form.partition(":")
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else Any
