"""What the requests of many routes have in common."""

from typing import Annotated

from fastapi import Query
from pydantic import ConfigDict, Field

from agenttrace.model import Model
from agenttrace.plan.document import Document
from agenttrace.plan.fields import Id
from agenttrace.text.keys import new_id

MAX_PAGE = 5000
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Seq = Annotated[int, Query(ge=0, lt=2**53)]


class Body(Model):
    model_config = ConfigDict(extra="forbid", defer_build=False, use_attribute_docstrings=True)


def read_document(written: object) -> Document:
    return Document.from_text(written) if isinstance(written, str) else Document(written)


class Repeatable(Body):
    request: Id = Field(default_factory=new_id)
    """Sending a request again under the same id has the effect of once."""
