"""The commands that messages tell people to type."""

from collections.abc import Sequence


def command_line(verb: str, names: Sequence[str], *flags: str) -> str:
    # Ids hold nothing that a shell reads, but one that starts with '-' looks like a flag.
    dashed = any(name.startswith("-") for name in names)
    return " ".join(["agenttrace", verb, *([*flags, "--", *names] if dashed else [*names, *flags])])
