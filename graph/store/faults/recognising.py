"""Looks a fault up in the indexes, and has the rules rank what they give."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from agenttrace.errors import Conflict, NotFound
from agenttrace.graph.database import full_text
from agenttrace.graph.database.connection import Row
from agenttrace.graph.database.encoding import Plain
from agenttrace.graph.machine.evidence import Lookalike, Recognition
from agenttrace.graph.memory.fault import Fault, fault_of
from agenttrace.graph.memory.likeness import Judgement, Likeness, is_same, rank
from agenttrace.graph.store.tenant import Subject
from agenttrace.plan.models import Procedure
from agenttrace.plan.wording import describe
from agenttrace.states import Category

SIMILAR = 10  # by default
FAULTS_A_SEARCH = 20
MAX_SEARCHES = 48
CANDIDATES = 40  # and as many of those that were mended or judged
MAX_JUDGED_SAME = 3
FAILURES_READ_A_FAULT = 10
FAILURES_SHOWN_A_FAULT = 3
MAX_EXAMPLES = 3
MAX_FIX_CHARACTERS = 1000
INDEXED_A_STEP = 200
CATCH_UP_SECONDS = 2.0


class Shown(NamedTuple):
    """A stored Failure."""

    node: int
    id: str
    at: int | None
    fault: Fault


class Faults(Subject):
    def like_output(self, text: str, limit: int = SIMILAR) -> list[Lookalike]:
        return self.failures(self.recognise(fault_of("-", Category.EXIT, "", text)).alike, limit)

    def like_task(self, task_key: str, limit: int = SIMILAR) -> list[Lookalike]:
        """The earlier failures that are like its latest."""
        return self.like(own, limit) if (own := self.of_task(task_key)) else []

    def like(self, own: Shown, limit: int = SIMILAR) -> list[Lookalike]:
        return self.failures(self.recognise(own.fault).alike, limit, own)

    def like_examples(self, signature: str, keys: Sequence[str]) -> list[Lookalike]:
        """What is the same fault as a procedure's, under another signature."""
        self.catch_up()
        rows = self.graph.read("examples", signature=signature, keys=keys, limit=MAX_EXAMPLES)
        found = {
            likeness.fault.key: likeness
            for row in rows
            for likeness in self.recognise(Fault.read(row["fault"])).alike
            if likeness.same and likeness.fault.signature != signature
        }
        return self.failures(list(found.values()), 2 * CANDIDATES, each=1)

    def of_task(self, task_key: str) -> Shown | None:
        rows = self.graph.read("fault_of_task", task=task_key)
        return _shown(rows[0]) if rows else None

    def of_node(self, node: int) -> Shown | None:
        return next(map(_shown, self.graph.read("fault_of_node", node=node)), None)

    def is_pruned(self, run_id: str, failed_at: int) -> bool:
        """A later run may have taken the id."""
        run = self.graph.find_run(run_id)
        return not (run and run.is_active and run.created <= failed_at)

    def named(self, run: str, task: str, attempt: int | None) -> Shown:
        for row in self.graph.read("fault_of_failure", run=run, task=task, attempt=attempt):
            return _shown(row)
        which = "" if attempt is None else f" in attempt {attempt}"
        raise NotFound(f"No failure of task {task!r}{which} of run {run!r} is remembered.")

    def recognise(self, asked: Fault) -> Recognition:
        self.catch_up()
        known, judgements = self._candidates(asked)
        partners = [j.other for j in judgements if j.same and is_same(asked, j.one)]
        for partner in partners[:MAX_JUDGED_SAME]:
            more, said = self._candidates(partner)
            known, judgements = known | more, judgements + said
        unique = {frozenset((j.one.key, j.other.key)): j for j in judgements}
        alike = rank(asked, list(known.values()), list(unique.values()))
        return Recognition(alike, asked.strong[0].line if asked.strong else "")

    def failures(
        self,
        alike: Sequence[Likeness],
        limit: int,
        own: Shown | None = None,
        each: int = FAILURES_SHOWN_A_FAULT,
    ) -> list[Lookalike]:
        """Those that show the faults, and came before `own`. A fix is never crowded out."""
        wanted = {likeness.fault.key: likeness for likeness in alike}
        same = sum(likeness.same for likeness in alike)
        rows = self.graph.read(
            "showing",
            keys=Plain(list(wanted)[: same + limit]),
            node=own.node if own else -1,
            before=own and own.at,
            each=FAILURES_READ_A_FAULT,
        )
        by_fault = defaultdict(list)
        for row in rows:
            by_fault[row["key"]].append(_lookalike(row, wanted[row["key"]]))
        found = [
            failure
            for failures in by_fault.values()
            for failure in sorted(failures, key=lambda one: not one.fix)[:each]
        ]
        found.sort(key=lambda one: -one.score)
        kept = sorted(found, key=lambda one: not (one.same and one.fix))[:limit]
        return sorted(kept, key=lambda one: (-one.score, not one.fix))

    def judge(self, one: Shown, other: Shown, same: bool, actor: str) -> None:
        self.catch_up(math.inf)
        first, second = sorted((one.fault.key, other.fault.key))
        if first != second:
            self.graph.write("judge_faults", one=first, other=second, same=same, actor=actor)
        elif not same:
            raise Conflict(
                "Nothing in their output tells these two failures apart. To keep a procedure from "
                "one of them, give it an `if`."
            )

    def catch_up(self, seconds: float = CATCH_UP_SECONDS) -> bool:
        """Indexes the failures that an earlier format has stored. True once none is left."""
        until = time.monotonic() + seconds
        while rows := self.graph.read("unindexed", limit=INDEXED_A_STEP):
            if time.monotonic() > until:
                return False
            if failures := rows[0]["failures"]:
                given = [{"node": f["node"], "id": f["id"], **_anew(f).stored()} for f in failures]
                self.graph.write("index_failures", failures=given)
            else:
                self.graph.write("all_indexed")
        return True

    def _candidates(self, asked: Fault) -> tuple[dict[str, Fault], list[Judgement]]:
        whole_lines = [" ".join(line) for line in asked.marks_by_line]
        searches = list(dict.fromkeys([*whole_lines, *asked.marks]))[:MAX_SEARCHES]
        nodes: set[int] = set()
        # Those that were mended or judged have an index of their own, where no crowd hides them.
        for label in ("Fault", "Noted"):
            votes: Counter[int] = Counter()
            results = full_text.search(self.graph, label, searches, FAULTS_A_SEARCH)
            for search, found in zip(searches, results, strict=True):
                rarity = 1 + FAULTS_A_SEARCH // (len(found) + 1)
                votes.update(dict.fromkeys(found, len(search.split()) * rarity))
            nodes |= {node for node, _ in votes.most_common(CANDIDATES)}
        rows = self.graph.read(
            "known_faults",
            nodes=Plain(sorted(nodes)),
            key=asked.key,
            signature=asked.signature,
            each=FAULTS_A_SEARCH,
        )
        known, judgements = {}, []
        for row in rows:
            known[row["fault"]["key"]] = fault = Fault.read(row["fault"])
            for other in row["judged"]:
                partner = known.setdefault(other["key"], Fault.read(other))
                judgements.append(Judgement(fault, partner, other["same"]))
        return known, judgements


def what_it_runs(procedure: Procedure) -> str:
    return "; ".join(map(describe, procedure.repair))[:MAX_FIX_CHARACTERS]


def _anew(failure: Row) -> Fault:
    return fault_of(
        failure["signature"], failure["category"], failure["message"], failure["excerpt"]
    )


def _shown(row: Row) -> Shown:
    failure = row["failure"]
    fault = Fault.read(row["faults"][0]) if row["faults"] else _anew(failure)
    return Shown(failure["node"], failure["id"], failure["at"], fault)


def _lookalike(row: Row, likeness: Likeness) -> Lookalike:
    procedure = next(map(Procedure.model_validate_json, row["procedures"]), None)
    notes = "\n".join(text for _, text in sorted(next(iter(row["kept_notes"]), row["notes"]))[-3:])
    return Lookalike(
        **row["failure"],
        score=likeness.score,
        same=likeness.same,
        judged=likeness.judged,
        lines=likeness.lines,
        procedure=procedure and procedure.id,
        fix=what_it_runs(procedure) if procedure else notes[:MAX_FIX_CHARACTERS] or None,
    )
