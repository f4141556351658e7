"""Random histories, with late and repeated writes, give the same states as a reference model."""

from collections import Counter
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from agenttrace import Conflict
from agenttrace.graph.machine import commands, recovery
from agenttrace.graph.machine.records import Failure, Verdict
from agenttrace.graph.store.history.audit import audit
from agenttrace.states import CLAIMED_FROM, Role
from agenttrace.text.keys import new_id
from tests import reference
from tests.store import Driver

NAMES = "abcd"
ORDERS = {
    "approve": commands.approve,
    "reject": commands.reject,
    "again": partial(commands.retry, again=True),
    "done": partial(commands.resolve, done=True),
    "absent": partial(commands.resolve, done=False),
}
answers = st.sampled_from(list(reversed(recovery.Answer)))
rarely = st.sampled_from([False, False, False, True])


class Histories(RuleBasedStateMachine):
    def __init__(self, memory, reached):
        super().__init__()
        self.memory = memory
        self.reached = reached
        self.leases = []

    @initialize(data=st.data())
    def submit(self, data):
        tasks = {
            name: reference.Task(
                needs=[need for need in NAMES[:index] if data.draw(rarely)],
                external=not data.draw(rarely) if index % 2 else data.draw(rarely),
                checked=data.draw(st.booleans()),
                retries=data.draw(st.integers(0, 1)),
                unapproved=data.draw(rarely),
                uses=data.draw(rarely),
                optional=index % 2 == data.draw(rarely),
                agent=data.draw(rarely),
            )
            for index, name in enumerate(NAMES)
        }
        for task in tasks.values():
            task.checked |= task.agent  # an agent's word always goes by the verifier
        self.model = reference.Reference(tasks)
        lock = new_id()
        written = [
            {"id": name, "needs": task.needs, "retries": task.retries, "backoff": 0}
            | {"effect": "external" if task.external else "idempotent", "reconcile": "probe"}
            | {"verify": ["check"] * task.checked, "uses": [lock] * task.uses}
            | {"approval": task.unapproved, "optional": task.optional, "agent": task.agent or None}
            for name, task in tasks.items()
        ]
        self.run = Driver(self.memory, *written, resources={lock: 1})

    @precondition(lambda self: "e" not in self.model.tasks)
    @rule(dependent=st.sampled_from(NAMES))
    def extend(self, dependent):
        added = reference.Task([], False, False, retries=0, unapproved=False, uses=False)
        written = {"id": "e", "run": "true"}, {"id": dependent, "needs": "e"}
        if self.model.extend("e", added, dependent):
            self.run.extend(*written)
            self.reached["extended"] += 1
        else:
            with pytest.raises(Conflict):
                self.run.extend(*written)

    @rule(names=st.lists(st.sampled_from(NAMES + "e"), min_size=1, max_size=5))
    def claim(self, names):
        names = [name for name in names if name in self.model.tasks]
        claimants = [(role, state, False) for role, state in CLAIMED_FROM.items()]
        for role, state, by_agent in [(Role.EXECUTOR, "ready", True), *claimants]:
            lease, claims = self.run.claim(*names, role=role, by_agent=by_agent)
            for claim in claims:
                assert self.model.may_claim(claim.id, state, by_agent)
                self.model.claim(claim.id, lease.id)
                self.reached["agent"] += by_agent
            assert not any(self.model.may_claim(name, state, by_agent) for name in names)
            if claims:
                self.leases.append((role, lease, claims))

    def _pick(self, age):
        """A lease, which may have ended, and the tasks that it still holds."""
        role, lease, claims = self.leases[-1 - age % len(self.leases)]
        held = [task for task in self.model.tasks.values() if task.lease == lease.id]
        self.reached["late write"] += not held
        return role, lease, claims, held

    @precondition(lambda self: self.leases)
    @rule(age=st.integers(0, 3), well=st.booleans(), answer=answers)
    def report(self, age, well, answer):
        role, lease, claims, held = self._pick(age)
        if role is Role.EXECUTOR:
            outcome = "succeeded" if well else "failed"
            self.run.finish(lease, claims, outcome)
            for task in held:
                self.model.finish(task, outcome)
        elif role is Role.VERIFIER:
            failure = None if well else Failure(category="check", message="it is wrong")
            self.run.leases.judge(lease, [Verdict(task=c.key, failure=failure) for c in claims])
            for task in held:
                self.model.judge(task, well)
        else:
            found = {c.id: answer if recovery.wants_probe(c) else None for c in claims}
            decided = [recovery.rule(c, found[c.id], reference.POISON_AT, 0) for c in claims]
            self.run.leases.recover(lease, decided)
            for name in found if held else ():
                self.model.recover(self.model.tasks[name], found[name])

    @precondition(lambda self: self.leases)
    @rule(age=st.integers(0, 3))
    def interrupt(self, age):
        _, lease, _, held = self._pick(age)
        assert len(self.run.leases.renew(lease)[0]) == len(held)
        self.run.leases.interrupt(lease, "gone", charged=True)
        for task in held:
            self.model.interrupt(task, charged=len(held) == 1)

    @precondition(lambda self: self.leases)
    @rule(age=st.integers(0, 3))
    def hand_back(self, age):
        role, lease, _, held = self._pick(age)
        if role is not Role.RECOVERY and not any(task.external or task.uses for task in held):
            self.run.leases.hand_back(lease)
            for task in held:
                self.model.hand_back(task)
                self.reached["handed back"] += 1

    @rule()
    def claim_and_hand_back(self):
        plain = [
            name for name, task in self.model.tasks.items() if not (task.external or task.uses)
        ]
        if names := [name for name in plain if self.model.may_claim(name, "ready")]:
            self.claim(names)
            self.hand_back(0)

    @rule(answer=answers)
    def crash_and_recover(self, answer):
        """A short cut to what the other rules reach only by a long row of luck."""
        if names := [name for name in NAMES if self.model.may_claim(name, "ready")]:
            self.claim(names)
            self.interrupt(0)
            self.claim(names)
            self.report(0, True, answer)

    @rule(order=st.sampled_from(sorted(ORDERS)))
    def give_order(self, order):
        for name, task in self.model.tasks.items():
            if order == "again" and task.optional and task.state == "failed":
                continue  # that makes tasks stale, which test_interleavings.py covers
            if self.model.order(task, order):
                self.run.order(name, ORDERS[order])
            else:
                with pytest.raises(Conflict):
                    self.run.order(name, ORDERS[order])

    @rule(what=st.sampled_from(["resume"] * 8 + ["pause"] * 3 + ["cancel"]))
    def steer(self, what):
        if what == "cancel":
            self.memory.control.cancel(self.run.id, "operator")
            self.model.cancel()
        else:
            self.memory.control.set_paused(self.run.id, what == "pause", "operator")
            self.model.pause(what == "pause")

    @invariant()
    def agrees_with_the_model(self):
        stored = self.memory.history.tasks(self.run.id, None, -1, len(NAMES) + 1).tasks
        assert {t.id: (t.state, [a.outcome for a in t.attempts]) for t in stored} == {
            name: (task.state, task.outcomes) for name, task in self.model.tasks.items()
        }
        assert self.memory.graph.run(self.run.id).state == self.model.state
        self.reached.update(task.state for task in stored)
        self.reached["passed over"] += any(t.optional and t.state == "failed" for t in stored)

    def teardown(self):
        if hasattr(self, "run"):
            assert audit(self.memory, self.run.id).violations == []


def test_the_store_agrees_with_the_reference_model(memory):
    reached = Counter()
    run_state_machine_as_test(
        lambda: Histories(memory, reached),
        settings=settings(
            max_examples=35,
            stateful_step_count=60,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
    rare = {"late write", "handed back", "agent", "extended", "passed over"}
    elsewhere = {"suspended", "skipped"}  # see test_step_store.py and test_branches.py
    assert set(+reached) == {*commands.TaskState, *rare} - elsewhere
