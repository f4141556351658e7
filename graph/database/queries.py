"""Every query is a file beside the code that sends it, and is known by that file's name.

A line `//> NAME` stands for the fragment `parts/NAME.cypher`.

Give each pattern comprehension variables of its own: FalkorDB lets a name that two of them share
keep its last value, and the second then silently finds nothing. Never group by a property that
is stored with `intern`: it puts an interned text and an equal plain one into two groups.
"""

import re
from functools import cache
from pathlib import Path

# The files in these folders are no whole queries, or are for one migration.
_PREFIXES = {"parts": "parts/", "commit": "commit/", "format2": "format2/"}


@cache
def files() -> dict[str, Path]:
    paths = list(Path(__file__).parents[1].rglob("*.cypher"))
    found = {_PREFIXES.get(path.parent.name, "") + path.stem: path for path in paths}
    assert len(found) == len(paths), "two queries have one name"
    return found


@cache
def load(name: str) -> str:
    text = re.sub(r"^ *//> (\w+)$", lambda part: _read(f"parts/{part[1]}"), _read(name), flags=re.M)
    # The server reads the whole text on every call, even when it has the plan cached.
    return " ".join(re.sub(r"//.*", "", text).split())


def _read(name: str) -> str:
    return files()[name].read_text(encoding="utf-8")


@cache
def parameters(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\$(\w+)", text))
