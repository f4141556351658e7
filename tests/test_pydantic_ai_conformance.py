"""Pydantic AI's own suite for durable engines, against the journal of a real task.

The suite builds its agents in this process. So a task relays their requests to its worker, and a
recovery is that task's next attempt.

Every case counts as `supported`, and none is skipped.
"""

import secrets
import warnings
from multiprocessing.connection import Listener
from pathlib import Path

import pytest

from agenttrace import Context
from agenttrace.adapters.pydantic_ai import Durability
from agenttrace.tools.context import CURRENT
from tests.fleet import Fleet, finish

with warnings.catch_warnings():  # pytest loads the plugin of its mark only after this module
    warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
    from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

pytest_plugins = ["anyio.pytest_plugin"]


class Engine:
    name = "AgentTrace"

    def __init__(self, fleet):
        self.fleet, self.key, self.started = fleet, secrets.token_hex(), {}
        self.listener = Listener(("127.0.0.1", 0), authkey=self.key.encode())

    def durability(self):
        return Durability()

    async def run(self, agent, prompt):
        args = {"port": self.listener.address[1], "key": self.key}
        run = self.fleet.client().start("relay", args=args, workspace=self.fleet.folder, retries=0)
        self.started[run.id] = run, agent, prompt
        return await self.enter(run, agent, prompt)

    async def recover(self, recorded, *, after=None):
        run, agent, prompt = self.started[recorded.id]
        if after is None:
            run.retry("main")
        else:
            run.retry("main", from_step=recorded.units[after], again=True)
        return await self.enter(run, agent, prompt)

    async def enter(self, run, agent, prompt):
        with self.listener.accept() as task:

            def ask(request):
                task.send(request)
                return task.recv()

            token = CURRENT.set(Context(task.recv(), ask))
            try:
                output = (await agent.run(prompt)).output
            except Exception as error:
                output = error
            finally:
                CURRENT.reset(token)
                task.send(None)
        assert finish(run).state == "failed"
        steps = list(run.steps())
        done, failed = ([s.name for s in steps if s.state == state] for state in ("done", "failed"))
        return EngineRun(run.id, output, done, failed=failed)


class TestAgentTrace(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, tmp_path_factory):
        tools = str(Path(__file__).with_name("pydantic_ai_relay.py"))
        fleet = Fleet(tmp_path_factory.mktemp("conformance"), AGENTTRACE_TOOLS=tools)
        engine = Engine(fleet.up(executors=1, verifiers=1))
        with engine.listener:
            yield engine
        fleet.close()
