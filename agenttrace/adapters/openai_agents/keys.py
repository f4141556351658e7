"""Step keys from names and ids that a model chose."""

from agenttrace.text.keys import key_of

MAX_PART_CHARACTERS = 70  # two of them and a few words fit into a key


def key_for(*parts: object) -> str:
    return ":".join(_fitted(str(part)) for part in parts)


def _fitted(part: str) -> str:
    if part.isprintable() and len(part) <= MAX_PART_CHARACTERS:
        return part
    return f"{''.join(filter(str.isprintable, part))[:40]}~{key_of(ascii(part), size=8)}"
