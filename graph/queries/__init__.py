"""Every query, one a file. A line `//> NAME` stands for the fragment `parts/NAME.cypher`.

Give each pattern comprehension variables of its own: FalkorDB lets a name that two of them share
keep its last value, and the second then silently finds nothing.
"""

import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent


@cache
def load(name: str) -> str:
    text = (FOLDER / f"{name}.cypher").read_text(encoding="utf-8")
    text = re.sub(r"^ *//> (\w+)$", lambda part: load(f"parts/{part[1]}"), text, flags=re.M)
    # The server reads the whole text on every call, even when it has the plan cached.
    return " ".join(re.sub(r"//.*", "", text).split())


@cache
def parameters(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"\$(\w+)", load(name)))
