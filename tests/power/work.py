"""What the machine does: `python -m tests.power.work JOB ARGUMENTS`. The fleet loads its tool too.

`outside` is a folder that a power cut spares. It has the ledger of effects, and a note of each
thing that the fleet has acknowledged.
"""

import json
import sys
from pathlib import Path

from agenttrace import Client, Context, Done, tool

LEASE = "2s"  # after a cut, nothing may be left to say that its holder has died


def large(name):
    """Too long for the graph, and like no other."""
    return f"{name}\n" * 2000


@tool(effect="idempotent")
def agent(ctx: Context, ledger: str) -> str:
    def pay(name: str) -> None:
        with open(ledger, "a") as file:
            print(name, file=file)

    def find(name: str):
        return Done(None) if name in Path(ledger).read_text().split() else "absent"

    for turn in range(2):
        name = f"{ctx.run}/{turn}"
        assert ctx.step("think", large, name, effect="none") == large(name)
        ctx.step("pay", pay, name, reconcile=find)
        ctx.save(large(f"after {name}"))
    return large(ctx.run)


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
    client = Client(tools=[__file__])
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
    with client._local_fleet().store() as store:
        store.database.client.connection.bgrewriteaof()
    client.backup(backup := Path(f"backup-{number}.zip").absolute())
    acknowledge(outside, "backup", str(backup))
    for run in runs:
        for event in run.events():
            acknowledge(outside, "event", run.id, event.model_dump_json())
    client.archive(runs[0].id)
    acknowledge(outside, "archived", runs[0].id)


def run_plan(file):
    start_fleet().start(json.loads(Path(file).read_text()), id="only", workspace="new/workspace")


def put(text):
    _blobs().put(large(text).encode())


def put_again(reference):
    assert _blobs().put_again(reference)


def _blobs():
    from agenttrace.graph.blobs.backends import Folder
    from agenttrace.graph.blobs.content import Blobs

    return Blobs(Folder(Path("some/blobs").absolute()), "default")


def arrive(home):
    from agenttrace.deploy.local import location
    from agenttrace.deploy.local.home import Home

    assert "copied" in location.arrive(Home(Path(home)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
