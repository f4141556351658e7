"""Takes the values of a task's `secrets` out of all that is stored.

A log loses nothing by a mask too many. Data does, so there a mask is marked, and nothing computes
with a value that has one.
"""

import json
import mmap
import re
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from agenttrace.errors import Refused

MASK = "***"
MARKED_MASK = rb"\u002a\u002a\u002a"  # the same to a reader of JSON, and no encoder writes it
CHUNK_BYTES = 1 << 20
DISTINCT_CHARACTERS = 8  # a shorter text turns up inside others by chance
MAX_GAP = 16
# A shell joins and splits the lines of a value, and its `echo` makes lines of a `\n`.
GAP = rb"(?:\s|\\[nrt])"
_KEY_MATERIAL = re.compile(r"\S{32,}")  # not `-----BEGIN CERTIFICATE-----`, which others have too
MARK = re.compile(rb"(?<!\\)(?:\\\\)*" + re.escape(MARKED_MASK))


class Mask:
    def __init__(
        self,
        names: Sequence[str],
        environment: Mapping[str, str],
        own: Container[str] | None = None,
    ) -> None:
        """`own` are those that the task at hand names itself. By default all are."""
        self.missing = [name for name in names if name not in environment]
        self.longest = 0
        values = {name: value for name in names if (value := environment.get(name, "").strip())}
        self.values = values
        if values:
            self.longest, self._anywhere = _compiled(tuple(values.values()), "log")
            self._in_data = {
                name: _compiled((value,), "own" if own is None or name in own else "other")[1]
                for name, value in values.items()
            }

    def __bool__(self) -> bool:
        return self.longest > 0

    def content(self, content: bytes) -> bytes:
        return self._anywhere.sub(MASK.encode(), content) if self else content

    def text(self, text: str) -> str:
        if not self:
            return text
        return self.content(text.encode(errors="surrogatepass")).decode(errors="replace")

    def piece(self, content: bytes) -> tuple[bytes, int]:
        """The start of a stream, masked, and how many bytes that covers. The rest may be a part."""
        if not self:
            return content, len(content)
        end = max(0, len(content) - self.longest + 1)
        for found in self._anywhere.finditer(content):
            if found.start() < end < found.end():
                end = found.end()
        return self.content(content[:end]), end

    def file(self, path: Path) -> None:
        """If that cannot be done, as on a full disk, the file goes."""
        if not (self and path.is_file()):
            return
        masked = path.with_name(f"{path.name}.masked")
        try:
            with path.open("rb") as source, masked.open("wb") as target:
                rest = b""
                while chunk := source.read(CHUNK_BYTES):
                    piece, covered = self.piece(rest := rest + chunk)
                    target.write(piece)
                    rest = rest[covered:]
                target.write(self.content(rest))
            masked.replace(path)
        except OSError:
            masked.unlink(missing_ok=True)
            path.unlink()

    def is_in(self, path: Path) -> bool:
        if not (self and path.stat().st_size):
            return False
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return bool(self.names_in(content))

    def raw(self, content: bytes) -> tuple[bytes, list[str]]:
        """As `json`, for data of any kind."""
        for name in (names := self.names_in(content)):
            content = self._in_data[name].sub(lambda _: MARKED_MASK, content)
        return content, names

    def names_in(self, data: bytes | mmap.mmap) -> list[str]:
        return [name for name, value in self._in_data.items() if value.search(data)] if self else []

    def places(self, data: bytes, entire: bool) -> list[tuple[int, int, str]]:
        """Where it has which secret, in order. With `entire`, only if it is nothing else."""
        return sorted(
            (*found.span(), name)
            for name, value in self._in_data.items()
            for found in ([value.fullmatch(data)] if entire else value.finditer(data))
            if found
        )

    def json(self, content: bytes) -> tuple[bytes, list[str]]:
        """Valid JSON, whatever the secret looks like, and the names of those that it held."""
        if not (self and content):
            return content, []
        masked, names = self.data(json.loads(content))
        return (marked(json.dumps(masked).encode()) if names else content), names

    def data(self, value: Any) -> tuple[Any, list[str]]:
        names: dict[str, None] = {}

        def masked(part: Any) -> Any:
            if isinstance(part, dict):
                return {masked(key): masked(item) for key, item in part.items()}
            if isinstance(part, list):
                return list(map(masked, part))
            written = (part if isinstance(part, str) else json.dumps(part)).encode(
                errors="surrogatepass"
            )
            if isinstance(part, str):
                found = self.names_in(written)
            else:
                found = [
                    name for name, secret in self._in_data.items() if secret.fullmatch(written)
                ]
            for name in found:
                names[name], written = None, self._in_data[name].sub(MASK.encode(), written)
            return written.decode(errors="replace") if found else part

        return (masked(value) if self else value), list(names)


def marked(content: bytes) -> bytes:
    return content.replace(MASK.encode(), MARKED_MASK)


def whole(content: bytes, what: str) -> bytes:
    """Stored data, for computing with."""
    if MARKED_MASK in content and MARK.search(content):
        raise Refused(
            f"{what} held a secret, and was stored with {MASK} in its place. Keep the secret out "
            "of it, and `invalidate` the task that stored it."
        )
    return content


def held_a_secret(name: str) -> tuple[str, str]:
    """The subject and the rest of a run's warning."""
    return (
        f"A stored value held the secret {name}, ",
        f"which is {MASK} there. No task can read it.",
    )


def forms_of(text: str) -> tuple[str, ...]:
    """Also as JSON and as Python's repr would print it."""
    return text, json.dumps(text)[1:-1], repr(text)[1:-1]


@lru_cache(100)
def _compiled(
    values: tuple[str, ...], place: Literal["log", "own", "other"]
) -> tuple[int, re.Pattern[bytes]]:
    """The length of the longest match, and the pattern: for logs, or for data of some task."""
    forms: dict[bytes, int] = {}
    for value in values:
        lines = [line.strip() for line in re.split(r"[\r\n]|\\n", value)]
        lines = [line for line in lines if len(line) >= DISTINCT_CHARACTERS]
        for text in (value, *(lines if place == "log" else filter(_KEY_MATERIAL.fullmatch, lines))):
            for form in set(forms_of(text)):
                pattern, length = _with_any_gaps(form.encode(errors="surrogateescape"))
                if place != "log" and len(value) < DISTINCT_CHARACTERS:
                    # 2024 is never in 120245, and in `pin2024` only for a task that names it.
                    beside = b"[0-9]" if place == "own" else b"[A-Za-z0-9]"
                    pattern = b"(?<!%b)%b(?!%b)" % (beside, pattern, beside)
                forms[pattern] = length
    return max(forms.values()), re.compile(b"|".join(sorted(forms, key=lambda form: -forms[form])))


def _with_any_gaps(form: bytes) -> tuple[bytes, int]:
    parts = re.split(rb"(%b+)" % GAP, form)
    words, gaps = parts[::2], [len(gap) + MAX_GAP for gap in parts[1::2]]
    if not any(words):
        return re.escape(form), len(form)
    spaced = (
        b"%b{1,%d}%b" % (GAP, gap, re.escape(w)) for gap, w in zip(gaps, words[1:], strict=True)
    )
    return re.escape(words[0]) + b"".join(spaced), sum(map(len, words)) + 2 * sum(gaps)
