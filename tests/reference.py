"""What the store should do, written again as plainly as possible, for one run."""

from dataclasses import dataclass, field

IN_FLIGHT = ("running", "verifying", "recovering")
POISON_AT = 5


@dataclass
class Task:
    needs: list
    external: bool
    checked: bool
    retries: int
    unapproved: bool
    uses: bool
    optional: bool = False
    agent: bool = False
    state: str = "waiting"
    lease: str | None = None
    outcomes: list = field(default_factory=list)
    failures: int = 0
    interruptions: int = 0


class Reference:
    def __init__(self, tasks):
        self.tasks = tasks
        self.paused = self.cancelled = False
        self._settle()

    @property
    def state(self):
        states = {task.state for task in self.tasks.values()}
        moving, asking = states & {"ready", *IN_FLIGHT}, states & {"held", "uncertain"}
        if self.cancelled:
            return "running" if moving else "cancelled"
        if not moving and not asking:
            failed = [t for t in self.tasks.values() if t.state == "failed" and not t.optional]
            return "failed" if failed else "succeeded"
        return "paused" if self.paused else "running" if moving else "blocked"

    def may_claim(self, name, state, by_agent=False):
        task = self.tasks[name]
        if state == "ready" and task.agent != by_agent:
            return False
        if task.state != state or task.lease or self.cancelled:
            return False
        taken = any(other.uses and other.state in IN_FLIGHT for other in self.tasks.values())
        return state != "ready" or not (self.paused or (task.uses and taken))

    def claim(self, name, lease):
        task = self.tasks[name]
        task.lease = lease
        if task.state == "ready":
            task.state = "running"
            task.outcomes.append(None)

    def finish(self, task, outcome):
        task.outcomes[-1] = outcome
        done = "verifying" if task.checked else "verified"
        self.move(task, done if outcome == "succeeded" else "recovering")

    def judge(self, task, passed):
        if not passed:
            task.outcomes[-1] = "rejected"
        self.move(task, "verified" if passed else "recovering")

    def hand_back(self, task):
        if task.state == "running":
            task.outcomes.pop()
        self.move(task, "ready" if task.state == "running" else task.state)

    def interrupt(self, task, charged):
        if task.state == "running":
            task.interruptions += charged
            self.finish(task, "interrupted")
        else:
            self.move(task, task.state)

    def recover(self, task, answer):
        outcome = task.outcomes[-1]
        if answer == "done":
            to = "verifying"
        elif task.external and answer != "absent" and outcome == "interrupted":
            to = "uncertain"
        elif outcome == "interrupted":
            to = "ready" if task.interruptions < POISON_AT else "failed"
        else:
            task.failures += 1
            may_repeat = not task.external or outcome == "failed"
            to = "ready" if may_repeat and task.failures <= task.retries else "failed"
        self.move(task, to)

    def order(self, task, order):
        """False if the order must be refused."""
        from_states, to = {
            "approve": (["held"], "ready"),
            "reject": (["held"], "failed"),
            "again": (["failed", "uncertain"], "ready"),
            "done": (["uncertain"], "verifying"),
            "absent": (["uncertain"], "ready"),
        }[order]
        if self.cancelled or task.state not in from_states:
            return False
        task.unapproved &= order != "approve"
        if order == "again":
            task.failures = task.interruptions = 0
        self.move(task, "held" if to == "ready" and task.unapproved else to)
        return True

    def extend(self, name, task, dependent):
        """False if the extension must be refused."""
        target = self.tasks[dependent]
        is_unstarted = target.state in ("ready", "held") and not target.outcomes
        if self.cancelled or not (target.state == "waiting" or is_unstarted):
            return False
        self.tasks[name] = task
        target.needs.append(name)
        self.move(target, "waiting")
        return True

    def pause(self, paused):
        if self.state in ("running", "paused", "blocked") and not self.cancelled:
            self.paused = paused

    def cancel(self):
        self.cancelled = self.state != "succeeded"
        self._settle()

    def move(self, task, to):
        task.state = "cancelled" if self.cancelled and to != "verified" else to
        task.lease = None
        self._settle()

    def _settle(self):
        for task in self.tasks.values():
            if self.cancelled and not task.lease and task.state not in ("verified", "failed"):
                task.state = "cancelled"
            needs = [self.tasks[need] for need in task.needs]
            unmet = [n for n in needs if n.state not in ("verified", n.optional and "failed")]
            if task.state == "waiting" and not unmet:
                task.state = "held" if task.unapproved else "ready"
        self.paused = self.state == "paused"
