"""Writes a query's parameters, and reads its reply. The client's own ways are much slower."""

import json
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from agenttrace.graph.database import queries

_UNSENDABLE = re.compile("[\0\ud800-\udfff]")

# The kinds of values in a reply: null, text and integer; lists and maps; truths and floats.
_PLAIN, _LIST, _MAP = {1, 2, 3}, 6, 10
_SCALARS: dict[int, Callable[[str], Any]] = {4: "true".__eq__, 5: float}
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Plain(list[Any]):
    """Of integers, and text without control characters. As JSON, it is quick to send."""


def value_of(kind: int, value: Any) -> Any:
    """Of a compact reply."""
    if kind == _MAP:
        pairs = zip(value[::2], value[1::2], strict=True)
        return {name: v if k in _PLAIN else value_of(k, v) for name, (k, v) in pairs}
    if kind == _LIST:
        return [v if k in _PLAIN else value_of(k, v) for k, v in value]
    return value if kind in _PLAIN else _SCALARS[kind](value)


def query_text(query: str, params: Mapping[str, Any], write: str = "") -> str:
    """With the parameters that it uses."""
    used = queries.parameters(query)
    header = " ".join([f"`{name}`={_literal(params[name])}" for name in used & params.keys()])
    label = write and f'w="{write}"'
    # Values that must come back exact are stored as JSON text, which escapes these.
    return f"CYPHER {label} {_UNSENDABLE.sub('\ufffd', header)} {query}"


def _literal(value: Any) -> str:
    """Only known types get through, since anything else would be pasted in unquoted."""
    kind = type(value)
    if (kind is int and -(2**63) < value < 2**63) or kind is bool:
        return str(value)
    if kind is str or StrEnum in kind.__bases__:
        return '"' + str.replace(value, "\\", "\\\\").replace('"', '\\"') + '"'
    if value is None:
        return "null"
    if kind is Plain:
        return _as_json(value)
    if kind is list or isinstance(value, tuple):
        return f"[{','.join(map(_literal, value))}]"
    if kind is dict and all(map(str.isidentifier, value)):
        return f"{{{','.join([f'`{name}`:{_literal(item)}' for name, item in value.items()])}}}"
    raise TypeError(f"{value!r} cannot be a query parameter")
