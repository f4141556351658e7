"""A step's arguments as text that is the same in every process."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import partial
from types import FunctionType
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agenttrace.text.masking import Mask

_SCALARS = frozenset([str, int, float, bool, type(None)])
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def given_to(fn: Callable[..., Any], args: Sequence[Any], is_external: bool) -> Sequence[Any]:
    """With those of a partial. For an effect, the record that its method acts on counts too."""
    if isinstance(fn, partial):
        return given_to(fn.func, [*fn.args, *args, *filter(None, [fn.keywords])], is_external)
    if not is_external or type(fn) is FunctionType:
        return args
    owner = getattr(fn, "__self__", fn)
    is_record = isinstance(owner, BaseModel) or dataclasses.is_dataclass(type(owner))
    return [owner, *args] if is_record else args


def as_text(args: Sequence[Any], mask: Mask) -> str:
    if _SCALARS.issuperset(map(type, args)) and not mask:  # as most are
        return ", ".join(map(_as_json, args))
    return _as_json(mask.data(_plain(args, ()))[0])[1:-1]


def _plain(value: Any, around: tuple[int, ...]) -> Any:
    """What is no data, such as a client, counts by its type alone."""
    if type(value) in _SCALARS:
        return value
    if id(value) in around or isinstance(value, Iterator | type):
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    around = (*around, id(value))
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        items = ((str(_plain(key, around)), _plain(item, around)) for key, item in value.items())
        return dict(sorted(items, key=lambda pair: pair[0]))
    if isinstance(value, list | tuple):
        return [_plain(item, around) for item in value]
    if isinstance(value, Set):
        return sorted((_plain(item, around) for item in value), key=json.dumps)
    if isinstance(value, bytes | bytearray):
        return f"<bytes {hashlib.sha256(value).hexdigest()[:16]}>"
    return to_jsonable_python(value, fallback=lambda other: f"<{type(other).__name__}>")
