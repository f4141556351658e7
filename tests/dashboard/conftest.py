from contextlib import ExitStack

import pytest

from agenttrace.text.keys import new_id
from tests.dashboard.browser import PROGRAMS, launched, tab
from tests.fleet import finish
from tests.test_tenants import holder


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    with launched(request.param) as found:
        yield found


@pytest.fixture
def visit(browser):
    """Signs in at an address from `ui`, and goes to a path."""
    with ExitStack() as tabs:

        def visit(address, path="/", **options):
            return tabs.enter_context(tab(browser, address.replace("/#", f"{path}#"), **options))

        yield visit


@pytest.fixture
def tenant():
    return new_id()


@pytest.fixture
def client(fleet, tenant):
    """An operator of an empty tenant."""
    client, _ = holder(fleet, "operator", tenant)
    yield client
    for schedule in client.schedules.list():
        client.schedules.remove(schedule.id)
    for run in client.runs():
        client.run(run.id).cancel()
        finish(client.run(run.id))
    assert client.audit().violations == []
