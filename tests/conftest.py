import os

import pytest

from agenttrace.graph.store.history.audit import audit
from agenttrace.text.keys import new_id
from tests import reaper, warm
from tests.fleet import SECRET, STEP_TOOLS, TOOLS, Fleet


@pytest.hookimpl(tryfirst=True)  # so that the workers of xdist inherit what it sets
def pytest_sessionstart(session):
    config = session.config
    if not hasattr(config, "workerinput"):
        os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # each process would look for them
        folder = config._tmp_path_factory.getbasetemp()
        for helper in (reaper, warm):
            config.add_cleanup(helper.start(folder).communicate)
    warm.start_supervisors_warm()


@pytest.fixture(scope="session")
def shared_fleet(tmp_path_factory):
    fleet = Fleet(
        tmp_path_factory.mktemp("fleet"), AGENTTRACE_TOOLS=f"{TOOLS},{STEP_TOOLS}", **SECRET
    )
    yield fleet.up()
    fleet.close()


@pytest.fixture
def fleet(shared_fleet):
    """A standing fleet that tests share. Each test's runs are audited, and then cancelled."""
    client = shared_fleet.up().client()
    earlier = {run.id for run in client.runs()}
    yield shared_fleet
    for run in list(client.runs()):
        if run.id not in earlier:
            assert client.audit(run.id).violations == []
            if run.state in ("running", "paused", "blocked"):
                client.run(run.id).cancel()
                client.run(run.id).wait(60)


@pytest.fixture
def start(fleet, tmp_path):
    """Starts a tool on the shared fleet."""

    def start(tool, args=None, **fields):
        return fleet.client().start(tool, args=args, workspace=tmp_path, **fields)

    return start


@pytest.fixture
def new_fleet(tmp_path):
    """Makes fleets of the test's own. Each is audited and stopped at the end."""
    fleets = []

    def make(folder=None, **variables):
        fleets.append(Fleet(folder or tmp_path / f"fleet{len(fleets)}", **variables))
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    """A fleet with only its database and API up, so that nothing moves but by the test."""
    fleet = Fleet(tmp_path_factory.mktemp("database"), AGENTTRACE_IDLE_SECONDS="3600")
    fleet.cli("runs")
    yield fleet
    fleet.close()


@pytest.fixture
def unaudited_memory(database):
    return database.store.memory(new_id())


@pytest.fixture
def memory(unaudited_memory):
    """A tenant of the test's own in the real database."""
    yield unaudited_memory
    assert audit(unaudited_memory).violations == []
