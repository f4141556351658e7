"""The carried runs of a chaos run: their last file shows whether any other was lost or stale."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agenttrace.deploy.chaos import ledger
from agenttrace.deploy.chaos.judge import Finding, Kind
from agenttrace.deploy.chaos.workload import (
    AFTER_EFFECT_SECONDS,
    BEFORE_EFFECT_SECONDS,
    LEASE_SECONDS,
)
from agenttrace.tools.context import Context
from agenttrace.tools.registry import tool

SEED = "seed"
EFFECT, LAST = "ship", "gather"
PAGES = 3

_PAUSE = f"sleep {BEFORE_EFFECT_SECONDS}"


@tool(effect="idempotent")
def chaos_scribe(ctx: Context) -> None:
    """A step is not run again, so its file must outlast whatever its record does."""

    def write(page: int) -> None:
        Path(f"page{page}").write_text(Path("made/link").read_text())
        time.sleep(BEFORE_EFFECT_SECONDS)

    for page in range(PAGES):
        ctx.step(f"page{page}", write, page, effect="idempotent")
        if not page:
            ctx.sleep("rest", BEFORE_EFFECT_SECONDS)


def plan(outside: Path) -> dict[str, Any]:
    """The ledger is in `outside`."""
    # The probe trusts the folder: without `intent` there, the effect cannot have happened.
    happened = f'test -e intent && grep -qs "^effect {EFFECT} " "$OUTSIDE/{ledger.NAME}"'
    effect = f'touch intent && cd "$OUTSIDE" && {ledger.appending("effect")}'
    make = f"mkdir -p made/empty && cp {SEED} made/copy && chmod 750 made/copy"
    tasks = [
        {
            "id": "make",
            "run": f"{make} && {_PAUSE} && ln -s copy made/link && touch scratch",
            "inputs": SEED,
            "outputs": "made",
            "verify": "test -e scratch",
        },
        {"id": "scribe", "needs": "make", "tool": "chaos_scribe", "outputs": "page*"},
        {
            "id": EFFECT,
            "effect": "external",
            "env": {"OUTSIDE": str(outside)},
            "run": f"{_PAUSE} && {effect} && sleep {AFTER_EFFECT_SECONDS}",
            "reconcile": f"{happened} && echo done || echo absent",
        },
        {
            "id": LAST,
            "needs": "scribe",
            "run": f"test -x made/link -a -d made/empty -a ! -e scratch && cat page* > {LAST}",
            "outputs": LAST,
        },
    ]
    defaults = {"effect": "idempotent", "lease": LEASE_SECONDS}
    return {"name": "carried", "files": "carried", "defaults": defaults, "tasks": tasks}


def effects_in(entries: Sequence[ledger.Entry]) -> int:
    return sum(entry[:2] == ("effect", EFFECT) for entry in entries)


def judge(entries: Sequence[ledger.Entry], seed: str, gathered: str) -> Iterator[Finding]:
    if gathered != seed * PAGES:
        yield "stale_result", LAST, f"it has {gathered!r}, and was sent {seed!r}"
    if (effects := effects_in(entries)) != 1:
        kind: Kind = "repeated_effect" if effects else "missing_effect"
        yield kind, EFFECT, f"the ledger has its effect {effects} times"
