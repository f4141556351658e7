"""Operators' commands race the workers, over optional tasks, staleness, repairs, extensions and
agents. Whatever the order, no task starts early or unpermitted, and the run can be finished."""

import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random

from agenttrace import Conflict, Plan
from agenttrace.graph.machine import commands, recovery, reviews
from agenttrace.graph.machine.records import Failure, Marking, Request, Verdict
from agenttrace.graph.store.history.audit import audit
from agenttrace.states import Role
from agenttrace.text.keys import new_id
from tests.fleet import LEDGER, finish, lines, outcomes, states, until
from tests.store import Driver

ORDERS = {
    "approve": commands.approve,
    "reject": commands.reject,
    "retry": commands.retry,
    "again": partial(commands.retry, again=True),
    "done": partial(commands.resolve, done=True),
    "absent": partial(commands.resolve, done=False),
}
FITTING = {
    "held": ["approve", "approve", "reject"],
    "failed": ["retry", "again", "repair"],
    "uncertain": ["done", "absent", "again"],
    "recovering": ["retry", "again"],
}


class History:
    def __init__(self, memory, seed):
        self.memory, self.chance, self.leases = memory, Random(seed), []
        tasks = []
        for name in "abcde":
            tasks.append(self.task(name, [task["id"] for task in tasks]))
        self.run = Driver(memory, *tasks)
        self.is_kind = False

    def task(self, name, earlier):
        def sometimes(share):
            return self.chance.random() < share

        return {
            "id": name,
            "needs": [need for need in earlier if sometimes(0.4)],
            "effect": "external" if sometimes(0.4) else "idempotent",
            "verify": ["check"] * sometimes(0.5),
            "optional": sometimes(0.4),
            "approval": sometimes(0.25),
            "backoff": 0,
            "retries": 0,
            **({"agent": "work"} if sometimes(0.2) else {"run": "true"}),
        }

    def tasks(self):
        return {t.id: t for t in self.memory.history.tasks(self.run.id, None, -1, 999).tasks}

    def claim(self):
        before = self.tasks()
        names = self.chance.sample(list(before), len(before) if self.is_kind else 3)
        for role, by_agent in [*((role, False) for role in Role), (Role.EXECUTOR, True)]:
            lease, claims = self.run.claim(*names, role=role, by_agent=by_agent)
            for claim in claims if role is Role.EXECUTOR else ():
                for need in map(before.get, before[claim.id].needs):
                    assert need.state == "verified" or (need.optional and need.state == "failed")
            self.leases += [(role, lease, claims)] if claims else []

    def report(self):
        if not self.leases:
            return
        role, lease, claims = self.leases.pop(self.chance.randrange(len(self.leases)))
        luck, leases = 1 if self.is_kind else self.chance.random(), self.memory.leases
        if luck < 0.15:
            pass
        elif role is Role.EXECUTOR:
            self.run.finish(lease, claims, "succeeded" if luck > 0.5 else "failed")
        elif role is Role.RECOVERY:
            leases.recover(lease, [recovery.rule(claim, None, 99, 0) for claim in claims])
        for claim in claims if role is Role.VERIFIER and luck >= 0.15 else ():
            self.verify(lease, claim, passes=luck > 0.3)
        leases.interrupt(lease, "gone", charged=False)

    def verify(self, lease, claim, passes):
        staleness, leases = self.memory.staleness, self.memory.leases
        found = staleness.reverified(claim.key), staleness.rebound(claim.key)
        ruling = reviews.review(claim, *found) if claim.review else None
        if not (ruling or passes) and claim.bound_for == "verified":
            ruling = reviews.redo(claim, "it is wrong")
        if ruling:
            leases.review(lease, [(ruling, None)])
        else:
            failure = None if passes else Failure(category="check", message="it is wrong")
            leases.judge(lease, [Verdict(task=claim.key, failure=failure)])

    def order(self):
        task = self.chance.choice(list(self.tasks().values()))
        order = self.chance.choice(FITTING.get(task.state, []) * 3 + ["invalidate", "doubt"])
        with suppress(Conflict):
            if order == "repair":
                plan = Plan(tasks=[{"id": "mend", "run": "true", "effect": "idempotent"}])
                self.memory.repairs.by_hand(self.run.id, task.id, plan, {}, Request(new_id(), "x"))
            elif order == "invalidate":
                self.run.order(task.id, commands.invalidate)
            elif order == "doubt" and task.state == "verified" and not task.repair:
                marking = Marking(id=new_id(), run=self.run.id, roots={task.id: "x"}, actor="test")
                self.memory.staleness.mark(marking)
            elif order in ORDERS:
                self.run.order(task.id, ORDERS[order])

    def extend(self):
        own = [name for name, task in self.tasks().items() if not task.repair]
        if len(own) < 7:
            added = self.task(f"x{len(own)}", [])
            with suppress(Conflict):
                self.run.extend(added, {"id": self.chance.choice(own), "needs": added["id"]})

    def overtaken(self):
        """Something else happens between a rule's reading and its commit."""
        graph = self.memory.graph

        def commit(*arguments):
            del graph.commit
            for _ in range(2):
                self.chance.choice([self.report, self.report, self.claim, self.order])()
            return graph.commit(*arguments)

        graph.commit = commit
        self.chance.choice([self.order, self.order, self.report, self.extend])()
        vars(graph).pop("commit", None)

    def finish(self):
        """With workers that succeed and an operator who allows all."""
        self.is_kind = True
        for _ in range(200):
            if self.run.status().state == "succeeded":
                return
            self.claim()
            while self.leases:
                self.report()
            for item in self.run.status().attention:
                if item.state in ("held", "failed", "uncertain"):
                    self.run.order(
                        item.task, ORDERS["approve" if item.state == "held" else "again"]
                    )
        events = self.memory.history.events(self.run.id, 0, 9999).events
        past = [(event.task, event.kind, event.to) for event in events]
        raise AssertionError(f"it cannot be finished: {self.run.states()}, after {past}")


def test_no_interleaving_breaks_a_guarantee(memory):
    reached = Counter()
    for seed in (*range(12), *range(100, 112)):
        history = History(memory, seed)
        acts = [history.claim, history.report] * 3 + [history.order, history.overtaken] * 2
        for _ in range(60):
            history.chance.choice([*acts, history.extend])()
        assert audit(memory, history.run.id).violations == [], seed
        history.finish()
        assert audit(memory, history.run.id).violations == [], seed
        reached.update(e.kind for e in memory.history.events(history.run.id, 0, 9999).events)
    assert {"stale", "redo", "repair", "extended", "retry", "resolve", "approve"} <= reached.keys()


def test_retries_that_race_an_optional_tasks_failure_start_no_dependent_early(fleet, tmp_path):
    def keep_retrying(run):
        for _ in range(400):
            with suppress(Conflict):
                run._move("tasks", "flaky", "retry")
            if len(outcomes(run, "flaky")) >= 12:
                return

    run = fleet.start(
        tmp_path,
        {"id": "flaky", "run": "false", "optional": True},
        {"id": "gate", "run": "true", "approval": True},
        {"id": "pay", "run": LEDGER, "effect": "external", "needs": ["flaky", "gate"]},
    )
    racers = [threading.Thread(target=keep_retrying, args=[run]) for _ in range(2)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, racers))
    assert finish(run).state == "blocked"
    assert (states(run)["pay"], lines(tmp_path / "ledger")) == ("waiting", [])


def test_a_retry_that_finds_an_optional_task_failed_holds_its_dependents_back(memory):
    run = Driver(
        memory,
        {"id": "flaky", "optional": True},
        {"id": "gate", "approval": True},
        {"id": "pay", "needs": ["flaky", "gate"]},
    )
    run.execute("flaky", outcome="failed")
    run.recover("flaky")
    run.order("flaky", commands.retry)
    assert run.cypher("MATCH (t:Task {id: 'pay'}) RETURN t.unmet") == [[2]]


def test_retry_on_an_optional_task_heeds_its_flags(fleet, tmp_path):
    paying = {"id": "a", "run": f"{LEDGER}; false", "effect": "external", "optional": True}
    finish(run := fleet.start(tmp_path, paying))
    for command in ("retry", "invalidate"):
        said = fleet.cli(command, run.id, "a", "--attempt", 2, expect=2).stderr
        assert "now at attempt 1, not 2" in said
    run.retry("a", again=True)
    assert (finish(run).state, lines(tmp_path / "ledger")) == ("succeeded", ["a", "a"])
    run.retry("a")
    until(lambda: states(run) == {"a": "held"})
