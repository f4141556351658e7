"""Loads tool files, and writes what their tools are. Arguments: the answer's file, the sources."""

import json
import os
import sys

from agenttrace.tools import answers
from agenttrace.tools.registry import REGISTRY
from agenttrace.tools.sources import load_sources


def main(answer: str, *sources: str) -> None:
    sys.argv = sys.argv[:1]
    said: object
    try:
        load_sources(sources)
        said = {name: tool.spec().model_dump(mode="json") for name, tool in REGISTRY.items()}
    except BaseException as error:
        said = answers.summary(error)
    with open(answer, "w", encoding="utf-8") as file:
        json.dump(said, file)
    os._exit(0)  # a tool's thread must not keep us


if __name__ == "__main__":
    main(*sys.argv[1:])
