"""What the machine does: `python -m tests.power.work JOB ARGUMENTS`.

`outside` is a folder that a power cut spares. It has the ledger of effects, and a note of each
thing that the fleet has acknowledged.
"""

import json
import sys
import time
from pathlib import Path

from agenttrace import Client
from agenttrace.deploy.local import location
from agenttrace.deploy.local.home import Home
from agenttrace.deploy.local.launcher import LocalFleet
from agenttrace.graph.blobs.backends import Folder
from agenttrace.graph.blobs.content import Blobs
from tests.power import tools
from tests.power.tools import large

LEASE = "2s"  # after a cut, nothing may be left to say that its holder has died


def effects_of(run):
    ends = {"files": ["pay", "pay-again"], "agent": [0, 1], "carried": []}[run.split("-")[0]]
    return [f"{run}/{end}" for end in ends]


def plans(ledger):
    name, text = '"$AGENTTRACE_RUN/$AGENTTRACE_TASK"', 'yes "$AGENTTRACE_RUN" | head -2000'
    pay = {
        "run": f"echo {name} >> {ledger}",
        "effect": "external",
        "reconcile": f"grep -qx {name} {ledger} && echo done || echo absent",
    }
    write = {"id": "write", "run": f"mkdir -p out/a; {text} | tee out/a/text", "outputs": "out"}
    read = {"id": "read", "needs": "write", "run": "cat out/a/text"}
    talk = {"id": "main", "tool": "agent", "args": {"ledger": str(ledger)}}
    pays = [{"id": "pay", **pay}, {"id": "pay-again", "needs": "pay", **pay}]
    return {
        "files": {"tasks": [write, read, *pays]},
        "agent": {"tasks": [talk]},
        "carried": {"files": "carried", "tasks": [write | {"inputs": "sent"}, read]},
    }


def acknowledge(outside, *what):
    with open(Path(outside, "acknowledged"), "a") as file:
        file.write(json.dumps(what) + "\n")


def start_fleet():
    client = Client(tools=[tools.__file__])
    client.up(executors=2, verifiers=1)
    return client


def open_database():
    list(Client().runs())


def make_token(outside):
    acknowledge(outside, "token", Client().tokens.create("viewer").token)


def work(outside, number):
    """Some of everything, beside what earlier rounds have left unfinished."""
    client, runs = start_fleet(), []
    (sender := Path(outside, "sender")).mkdir(exist_ok=True)
    (sender / "sent").write_text(large(number))
    for kind, plan in plans(Path(outside, "ledger")).items():
        plan["defaults"] = {"effect": "idempotent", "lease": LEASE}
        id = f"{kind}-{number}"
        workspace = sender if kind == "carried" else Path("workspaces", id)
        runs.append(client.start(plan, id=id, workspace=workspace))
        acknowledge(outside, "run", id)
    client.backup(backup := Path(f"backup-{number}.zip").absolute())
    acknowledge(outside, "backup", str(backup))
    rewrite_log()
    for run in runs:
        for event in run.events():
            acknowledge(outside, "event", run.id, event.model_dump_json())


def rewrite_log():
    with LocalFleet().store() as store:
        (server := store.database.primary_of().client).bgrewriteaof()
        under_way = ("aof_rewrite_scheduled", "aof_rewrite_in_progress")
        while any(map(server.info("persistence").get, under_way)):
            time.sleep(0.01)


def archive(outside):
    for run in list((client := Client()).runs("succeeded")):
        client.archive(run.id)
        acknowledge(outside, "archived", run.id)


def run_plan(file):
    start_fleet().start(json.loads(Path(file).read_text()), id="only", workspace="new/workspace")


def put(text):
    _blobs().put(large(text).encode())


def put_again(reference):
    assert _blobs().put_again(reference)


def _blobs():
    return Blobs(Folder(Path("some/blobs").absolute()), "default")


def arrive(home):
    assert "copied" in location.arrive(Home(Path(home)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
