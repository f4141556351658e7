"""A real local fleet for tests, and ways to wait for what it does."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from agenttrace import Client
from agenttrace.deploy.local.home import Home
from agenttrace.graph.manager import Store
from agenttrace.graph.store.schedule.lanes import Route
from agenttrace.states import Role
from agenttrace.system.settings import Settings
from agenttrace.workers.guard import tree
from tests import warm

TOOLS = str(Path(__file__).with_name("tools.py"))
STEP_TOOLS = ",".join(
    str(Path(__file__).with_name(f"{subject}_tools.py"))
    for subject in ("step", "wait", "loop", "plan", "support")
)
SECRET = {"STEP_SECRET": 'sk-"quoted"-0123456789abcdef'}
AGENTTRACE = [sys.executable, "-P", "-m", "agenttrace"]
PATIENCE_SECONDS = 90
LEDGER = 'echo "$AGENTTRACE_TASK" >> ledger'
PROBE = 'grep -qsx "$AGENTTRACE_TASK" ledger && echo done || echo absent'


def until(condition, seconds=PATIENCE_SECONDS, pause=None):
    """Wait for `condition` to give something true, and return that."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still waiting after {seconds}s"
        time.sleep(pause or min(0.02 + waited / 8, 0.25))  # asking takes the cores from the fleet
    return value


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return tree.is_alive(psutil.Process(int(pid)))
    return False


def parent_of(process):
    with suppress(psutil.NoSuchProcess):
        return process.parent()
    return None


def wait_for_file(name):
    """A shell command that holds a task until the test makes the file."""
    return f"until [ -e {name} ]; do sleep 0.05; done"


def hang_once(then="true"):
    """A shell command whose first run notes its pid and never ends."""
    return f"if [ ! -e pid ]; then echo $$ > pid; sleep 600; fi; {then}"


def outcomes(run, task):
    return [attempt.outcome for attempt in run.task(task).attempts]


def states(run):
    return {task.id: task.state for task in run.tasks()}


def finish(run):
    return run.wait(PATIENCE_SECONDS)


def reason(run):
    """Why it has stopped."""
    return finish(run).attention[0].reason


class Fleet:
    def __init__(self, folder, cold=False, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.home = Home(folder / ".agenttrace")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("AGENTTRACE_")}
        self.env |= {
            "AGENTTRACE_HOME": str(self.home.path),
            "AGENTTRACE_MEANING": "off",
            **variables,
        }
        if cold:
            self.env.pop(warm.SOCKET, None)
        self.store = Store(Settings.from_environment(self.home.addresses))
        self.by_hand = []
        self.expects_clean_audit = True

    @contextmanager
    def as_default(self):
        """Makes this the fleet that `Client()` finds."""
        with mock.patch.dict(os.environ, self.env, clear=True):
            yield

    def cli(self, *arguments, expect=0, env=None, text=True):
        done = warm.capture(
            [*AGENTTRACE, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.folder,
            text=text,
            timeout=2 * PATIENCE_SECONDS,
        )
        assert expect in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments, env=None, **options):
        """A command in the background, which `close` ends."""
        process = subprocess.Popen(
            [*AGENTTRACE, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.folder,
            **options,
        )
        self.by_hand.append(process)
        return process

    def up(self, **sizes):
        if not self.home.path.exists():
            sizes.setdefault("verifiers", 2)  # few tests need more, and each costs processes
        with self.as_default():
            Client().up(**sizes)
        return self

    def client(self):
        """Goes straight to the API, so that it never starts or restarts anything."""
        return Client(self.home.api_url.read_text(), self.home.token.read_text())

    def start(self, workspace, *tasks, params=None, **plan):
        plan = {"defaults": {"effect": "idempotent", "backoff": "50ms"}, "tasks": tasks, **plan}
        if params:
            plan["params"] = params
        return self.client().start(plan, workspace=workspace)

    def processes(self, role=None):
        with self.as_default():
            found = Client().ps().processes
        return [
            psutil.Process(p.pid) for p in found if role in (None, p.role) and is_running(p.pid)
        ]

    def process(self, role):
        [process] = until(lambda: self.processes(role))
        return process

    def log(self, role):
        return (self.home.logs / f"{role}.log").read_text()

    def everything(self):
        tops = self.processes()
        roots = [top for top in tops if parent_of(top) not in tops]
        return list({p: None for root in roots for p in (root, *tree.descendants(root))})

    def look_at_all(self, look):
        """What `look` sees of each process. A guard, for one, may end at any moment."""
        seen = []
        for process in self.everything():
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                seen += look(process)
        return seen

    def close(self):
        try:
            if self.expects_clean_audit and self.home.run.exists():
                with self.as_default():
                    assert Client().audit().violations == []
        finally:
            for process in self.by_hand:
                with process:
                    process.kill()
            left = self.everything()
            self.store.database.close()
            with self.as_default():
                Client().down(timeout=0)
            shutil.rmtree(self.home.kept_environment.parent, ignore_errors=True)
        until(lambda: not any(map(tree.is_alive, left)), seconds=20)


def kill(*processes):
    """All at once: none gets to react to the death of another."""
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                act(process)
    until(lambda: not any(map(tree.is_alive, processes)))


@contextmanager
def frozen(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def first_pid(path):
    return int(until(lambda: lines(path))[0])


def kinds(run, task):
    return [event.kind for event in run.history() if event.task == task]


def guard_and_slot(tool_pid):
    guard = psutil.Process(int(tool_pid)).parent()
    return guard, guard.parent()


def assume_quick(fleet, run):
    """Makes the graph believe that the run's tasks take no time, so that they share messages."""
    memory = fleet.store.memory("default")
    key = memory.graph.run(run.id).key
    for lane in memory.graph.read("lanes", run=key):
        route = Route.model_validate_json(lane["route"])
        for pace in filter(None, (route.pace_key(role, key) for role in Role)):
            memory.schedule.set_pace(pace, 0.0001)
