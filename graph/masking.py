"""Takes the values of a task's `secrets` out of all that is stored."""

import json
import mmap
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

MASK = "***"
CHUNK_BYTES = 1 << 20


class Mask:
    def __init__(self, names: Sequence[str], environment: Mapping[str, str]) -> None:
        self.missing = [name for name in names if name not in environment]
        self.longest = 0
        if not names:
            return
        values = [environment.get(name, "").strip() for name in names]
        # Also as JSON and as Python's repr would print them.
        forms = {
            form.encode(errors="surrogateescape")
            for value in filter(None, values)
            for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1])
        }
        self.longest = max(map(len, forms), default=0)
        self._pattern = re.compile(b"|".join(map(re.escape, sorted(forms, key=len, reverse=True))))

    def __bool__(self) -> bool:
        return self.longest > 0

    def content(self, content: bytes) -> bytes:
        return self._pattern.sub(MASK.encode(), content) if self else content

    def text(self, text: str) -> str:
        if not self:
            return text
        return self.content(text.encode(errors="surrogatepass")).decode(errors="replace")

    def json(self, content: bytes) -> bytes:
        """Stays valid JSON, whatever the secret looks like."""
        if not (self and content):
            return content
        return json.dumps(self.data(json.loads(content))).encode()

    def piece(self, content: bytes) -> tuple[bytes, int]:
        """The start of a stream, masked, and how many bytes that covers. The rest may be a part."""
        if not self:
            return content, len(content)
        end = max(0, len(content) - self.longest + 1)
        for found in self._pattern.finditer(content):
            if found.start() < end < found.end():
                end = found.end()
        return self.content(content[:end]), end

    def file(self, path: Path) -> None:
        if not (self and path.is_file()):
            return
        masked = path.with_name(f"{path.name}.masked")
        with path.open("rb") as source, masked.open("wb") as target:
            rest = b""
            while chunk := source.read(CHUNK_BYTES):
                piece, covered = self.piece(rest := rest + chunk)
                target.write(piece)
                rest = rest[covered:]
            target.write(self.content(rest))
        masked.replace(path)

    def is_in(self, path: Path) -> bool:
        if not (self and path.stat().st_size):
            return False
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return self._pattern.search(content) is not None

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.data, value))
        written = value if isinstance(value, str) else json.dumps(value)
        return value if (masked := self.text(written)) == written else masked
