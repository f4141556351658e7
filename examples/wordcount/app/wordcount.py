"""Prints the most common words of its standard input."""

import re
import sys
from collections import Counter


def most_common(text: str, limit: int = 10) -> list[tuple[str, int]]:
    return Counter(re.findall(r"\w+", text)).most_common(limit)


def main() -> None:
    for word, count in most_common(sys.stdin.read()):
        print(count, word)
