"""Searches what all runs have left: by likeness of failures, by words, and by meaning."""

import re
from collections import Counter
from functools import partial
from typing import Any, Literal

from agenttrace.errors import Refused
from agenttrace.graph.database import full_text
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine.evidence import Lookalike
from agenttrace.graph.machine.records import present
from agenttrace.graph.memory.fault import Fault
from agenttrace.graph.store.faults.recognising import what_it_runs
from agenttrace.graph.store.tenant import Subject
from agenttrace.plan.models import Procedure
from agenttrace.text.keys import key_of
from agenttrace.text.terms import words_of
from agenttrace.views.explanations import MemoPage, Recalled, Recollection

MAX_WORDS = 100
MEMOS_READ = 3000  # shared among the words
RANK_DAMPING = 10  # what two searches have found goes before what is first in one
WORDS_AS_PREFIXES = 4
SHORTEST_PREFIX = 3
RECENT_RUNS = 5000  # among which a part of a name is looked for
RUNS_NAMED = 10
NAME = re.compile(r"\S{3,200}")
HEX = re.compile("[0-9a-f]{4,}")

_KINDS = {"Failure": "failure", "Procedure": "procedure", "Fact": "fact", "Decision": "note"}


class Recalling(Subject):
    def recall(self, text: str, limit: int, meant: dict[int, float] | None = None) -> Recalled:
        """`meant` has the nodes that are close in meaning, the closest first."""
        if not text.strip():
            raise Refused("Say what to look for.")
        if not (words := words_of(text)[:MAX_WORDS]):
            return Recalled(results=[])
        rows = self.graph.read("recall", scores=self._with_words(words), words=words, limit=limit)
        similar = {one.node: one for one in self.memory.faults.like_output(text, limit)}
        meant = meant or {}
        named = self._named(text.strip(), limit)
        rankings = named, list(similar), [row["node"] for row in rows], list(meant)
        nodes = Plain({node for ranking in rankings for node in ranking})
        memos = {row["node"]: row for row in self.graph.read("memos", nodes=nodes, words=words)}

        shown: dict[str, int] = {}
        votes: Counter[str] = Counter()
        for ranking in rankings:
            topics: dict[str, None] = {}
            for node in filter(memos.__contains__, ranking):
                shown.setdefault(topic := _topic(memos[node]), node)
                topics[topic] = None
            for place, topic in enumerate(topics):
                votes[topic] += 1_000_000 // (RANK_DAMPING + place)
        closeness = {_topic(memos[n]): meant[n] for n in reversed(meant) if n in memos}
        for topic, node in shown.items():
            if node in similar and similar[node].same:
                votes[topic] += 1_000_000
            elif topic in closeness:  # which says more than a word or two in common
                votes[topic] += round(closeness[topic] * 100_000)
        return Recalled(
            results=[
                self._recollection(
                    memos[shown[topic]], len(words), similar.get(shown[topic]), closeness.get(topic)
                )
                for topic, _ in votes.most_common(limit)
            ]
        )

    def _named(self, text: str, limit: int) -> list[int]:
        """What a single word names: a signature or its beginning, or a run."""
        if not NAME.fullmatch(text):
            return []
        rows = self.graph.read("signed", start=text, limit=limit) if HEX.fullmatch(text) else []
        asked = {"text": text, "key": key_of(text), "recent": RECENT_RUNS, "read": 4 * limit}
        rows += self.graph.read("of_runs", limit=RUNS_NAMED, **asked)
        return [row["node"] for row in rows]

    def _with_words(self, words: list[str]) -> Plain:
        """A word that thousands have says little, so only some of those are read."""
        searches = list(dict.fromkeys([" ".join(words), *words]))
        scores: Counter[int] = Counter()
        search = partial(full_text.search, self.graph, "Memo", each=MEMOS_READ // len(searches))
        results = search(searches)
        if len(words) <= WORDS_AS_PREFIXES:  # typed by hand, and perhaps only begun
            unknown = [word for word in words if not results[searches.index(word)]]
            results += search([f"{word}*" for word in unknown if len(word) >= SHORTEST_PREFIX])
        for found in results:
            scores.update({node: round(score * 1000) for node, score in found.items()})
        return Plain(scores.items())

    def memos(self, kind: Literal["failures", "facts"], after: int, limit: int) -> MemoPage:
        rows = self.graph.read(kind, skip=after, limit=limit)
        return MemoPage(
            results=[self._recollection(row, 1) for row in rows],
            next=after + limit if len(rows) == limit else None,
        )

    def _recollection(
        self, row: Row, words: int, like: Lookalike | None = None, meaning: float | None = None
    ) -> Recollection:
        memo: dict[str, Any] = present(row["memo"])
        kind = next(_KINDS[label] for label in row["labels"] if label in _KINDS)
        memo["text"] = memo.get("message") or memo.get("reason")
        if kind == "procedure":
            procedure = Procedure.model_validate_json(memo["definition"])
            memo["text"] = procedure.title or what_it_runs(procedure)
        elif kind == "failure":
            alike = self.memory.repairs.similar(memo["signature"], "")
            memo["resolved_by"] = sorted({name for past in alike for name in past.resolved_by})
            memo["mended_by"] = row["mended_by"]
            memo["task_state"] = next(iter(row["task_states"]), None)
            memo["pruned"] = not row["task_states"]
            clues = (clue for fault in row["faults"] for clue in Fault.read(fault).strong)
            memo["headline"] = next((clue.line for clue in clues), None)
            memo["times"] = row["times"]
            memo["fix"] = next(filter(None, (past.fix for past in alike)), None)
        elif kind == "fact":
            memo["holds"] = all(row["verified"]) and not memo.get("expired")
        if like:
            memo |= {"same": like.same, "lines": like.lines, "fix": like.fix or memo["fix"]}
        score = round(row["matched"] / words, 2)
        return Recollection.model_validate(
            memo | {"kind": kind, "score": score, "meaning": meaning}
        )


def _topic(row: Row) -> str:
    """Failures with one signature count as one, and so do the versions of a procedure."""
    memo, labels = row["memo"], row["labels"]
    return (
        f"f {memo['signature']}" if "Failure" in labels else f"{'Procedure' in labels} {memo['id']}"
    )
