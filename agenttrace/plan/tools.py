"""What plans know of the registered tools."""

from collections.abc import Mapping
from typing import Any

from agenttrace.model import Model
from agenttrace.states import Effect


class ToolSpec(Model):
    name: str
    description: str = ""
    effect: Effect | None = None
    parameters: dict[str, Any]
    """The JSON Schema of its arguments."""


type Catalog = Mapping[str, ToolSpec]
