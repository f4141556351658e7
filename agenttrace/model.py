from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """The base of what crosses a boundary. Built on first use, so that commands start quickly."""

    model_config = ConfigDict(defer_build=True)
