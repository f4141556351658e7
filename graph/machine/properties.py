"""Holds a node's properties, more quickly than a model would."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, NotRequired, Self, TypedDict

from pydantic import TypeAdapter


class Record:
    """A node's properties. It holds those that are stored, and its class has the defaults.

    A batch reads, copies and compares many, which takes a model several times as long.
    """

    GIVEN: ClassVar[tuple[str, ...]] = ()
    """What comes with a read, and is no property."""

    def __init__(self, **values: Any) -> None:
        self.__dict__ = values

    @classmethod
    def read(cls, stored: Mapping[str, Any], **given: Any) -> Self:
        record = object.__new__(cls)
        record.__dict__ = validator_of(cls)(stored) | given  # type: ignore[arg-type]
        return record

    def but(self, **changes: Any) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__ | changes
        return copy


@cache
def validator_of(kind: Any) -> Callable[[Any], dict[str, Any]]:
    fields = {
        name: NotRequired[hint] if hasattr(kind, name) else hint
        for name, hint in kind.__annotations__.items()
        if name not in kind.GIVEN
    }
    shape = TypedDict(kind.__name__, fields)  # type: ignore[misc]
    return TypeAdapter(shape).validator.validate_python
