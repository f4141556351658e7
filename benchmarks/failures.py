"""How well failures are recognised, beside the signature, TF-IDF and Drain3, and how fast.

Run it as `python benchmarks/failures.py LOGS.jsonl [KIND ...]`. Each line of the file has a `kind`,
a `cause`, an `exit_code` and a `log`. The failures arrive one by one in a real database. The named
kinds get a table of their own. The peers need `pip install drain3 scikit-learn`.
"""

import argparse
import gc
import json
import os
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from itertools import batched

from agenttrace import Plan
from agenttrace.deploy.local.launcher import LocalFleet
from agenttrace.graph.machine.records import Failure, Lease, Report
from agenttrace.graph.memory.signatures import ESCAPES, signature_of
from agenttrace.states import Role
from agenttrace.text.keys import new_id

TFIDF_SAME = 0.9  # the cosine from which TF-IDF is taken to say "the same"
DRAIN_LINES = 3  # from the end
LOOKUPS = 300


def store_failures(memory, rows):
    """As a worker reports them. Returns the run, whose task n has failed as row n."""
    run_id = new_id()
    plan = Plan(
        tasks=[{"id": str(n), "run": "false", "effect": "idempotent"} for n in range(len(rows))]
    )
    memory.plans.submit(plan, run_id=run_id, params={}, workspace="/", catalog={}, actor="bench")
    run = memory.graph.run(run_id)

    def fail(*numbers):
        keys = {run.task_key(str(n)): rows[n] for n in numbers}
        lease = Lease(
            id=new_id(), tenant=memory.graph.tenant, run=run.key, tasks=list(keys), actor="bench"
        )
        reports = [
            Report(task=claim.key, outcome="failed", failure=failure_of(keys[claim.key]))
            for claim in memory.leases.claim(Role.EXECUTOR, lease)
        ]
        assert len(reports) == len(numbers)
        memory.leases.finish(lease, reports)

    return run, fail


def failure_of(row):
    return Failure(category="exit", message=message_of(row), excerpt=row["log"])


def message_of(row):
    return f"exited with status {row['exit_code']}"


# Each of these gives, for each row, the earlier row that it ranks first and whether it is the same.


def ours(rows, memory):
    run, fail = store_failures(memory, rows)
    for number in range(len(rows)):
        fail(number)
        found = memory.explaining.why(run.id, str(number)).similar
        yield (int(found[0].task), found[0].same) if found else (None, False)


def by_key(keys):
    seen = {}
    for number, key in enumerate(keys):
        yield seen.get(key), key in seen
        seen[key] = number


def signature(rows, _):
    return by_key(signature_of("exit", message_of(row), row["log"]) for row in rows)


def tfidf(rows, _):
    """It is given all logs to learn its weights from, also the later ones."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [ESCAPES.sub("", row["log"]) for row in rows]
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    cosines = (vectors @ vectors.T).toarray()
    yield None, False
    for number in range(1, len(rows)):
        best = int(cosines[number, :number].argmax())
        yield best, cosines[number, best] >= TFIDF_SAME


def drain(rows, _):
    """Failures are the same if their last lines have the same templates."""
    from drain3.drain import Drain

    miner = Drain()

    def templates(row):
        lines = [line for line in ESCAPES.sub("", row["log"]).splitlines() if line.strip()]
        return tuple(miner.add_log_message(line)[0].cluster_id for line in lines)[-DRAIN_LINES:]

    return by_key(map(templates, rows))


def score(rows, answers, kinds):
    counts, causes = Counter(), set()
    for row, (first, same) in zip(rows, answers, strict=True):
        if row["kind"] in kinds:
            is_right = first is not None and rows[first]["cause"] == row["cause"]
            counts.update(again=row["cause"] in causes, first=is_right, same=is_right and same)
            counts.update(taken=bool(same), wrong=bool(same) and not is_right)
        causes.add(row["cause"])
    first, same = (f"{counts[name] / counts['again']:.0%}" for name in ("first", "same"))
    return f"{first} | {same} | {counts['wrong']} of {counts['taken']} | {counts['again']}"


def varied(rows, size):
    """The same logs about other things: a third of each one's names are replaced."""
    chance = random.Random(1)
    for _ in range(size):
        row, mark = chance.choice(rows), "".join(chance.choices("ghijklmnop", k=5))
        subject = row["cause"].partition(" ")[2]
        names = {*re.findall(r"[a-z]{3,}[_-][a-z]{3,}", row["log"][-2000:])}
        log = row["log"][-2000:]
        for name in filter(None, (subject, *sorted(names)[::3])):
            log = log.replace(name, name + mark)
        yield row | {"log": log}


def time_lookups(rows, memory, size):
    for chunk in batched(varied(rows, size), 10_000):
        run, fail = store_failures(memory, chunk)
        for numbers in batched(range(len(chunk)), 200):
            fail(*numbers)
            memory.graph.keep_writes_quick()
    faults = memory.graph.ask("MATCH (f:Fault) RETURN count(f) AS n", {})[0]["n"]
    print(f"\nAmong {size:,} failures, which are {faults:,} faults")
    ways = {
        "`similar`": lambda n: memory.faults.like_output(chunk[n]["log"]),
        "`why`": lambda n: memory.explaining.why(run.id, str(n)),
        "`recall`": lambda n: memory.recalling.recall(chunk[n]["log"][-200:], 10),
    }
    gc.freeze()  # as the API does, or walking the peers' libraries is timed too
    for name, look_up in ways.items():
        times = []
        for number in range(min(LOOKUPS, len(chunk))):
            began = time.perf_counter()
            look_up(number)
            times.append((time.perf_counter() - began) * 1000)
        p95 = statistics.quantiles(times, n=20)[-1]
        print(f"{name}: median {statistics.median(times):.0f} ms, p95 {p95:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs")
    parser.add_argument("held_out", nargs="*", metavar="KIND")
    parser.add_argument("--size", type=int, default=100_000, help="for the timing; 0 for none")
    given = parser.parse_args()
    with open(given.logs, encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    kinds = {row["kind"] for row in rows}
    if unknown := set(given.held_out) - kinds:
        parser.error(f"the file has no kind {', '.join(sorted(unknown))}")
    ways = {"AgentTrace": ours, "Its signature": signature, "TF-IDF": tfidf, "Drain3": drain}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENTTRACE_HOME"] = f"{folder}/fleet"
        fleet = LocalFleet()
        try:
            with fleet.store() as store:
                answers = {
                    name: list(way(rows, store.memory("logs"))) for name, way in ways.items()
                }
                for title, chosen in (("All kinds", kinds), ("Held out", given.held_out)):
                    if chosen:
                        print(f"\n| {title} | Ranked first | Taken for the same | Wrongly | Of |")
                        for name, said in answers.items():
                            print(f"| {name} | {score(rows, said, chosen)} |", flush=True)
                if given.size:
                    time_lookups(rows, store.memory("crowd"), given.size)
        finally:
            fleet.down(0)


if __name__ == "__main__":
    main()
