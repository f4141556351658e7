"""Commands that run and inspect the local fleet."""

from typing import Annotated

from typer import Exit, Option

from agenttrace.cli.options import AsJson, Python, Tools, connect
from agenttrace.cli.output import emit, say, table

Size = Annotated[int | None, Option(metavar="N", help="Tasks at once.", show_default=False)]


def up(
    executors: Size = None,
    verifiers: Size = None,
    recoverers: Size = None,
    coordinators: Annotated[int | None, Option(metavar="N", show_default=False)] = None,
    pool: Annotated[list[str] | None, Option(metavar="NAME", help="Also serve this pool.")] = None,
    flower: Annotated[bool | None, Option(help="Serve Flower too.", show_default=False)] = None,
    replicas: Annotated[
        int | None,
        Option(metavar="N", help="Of the database, to fail over to.", show_default=False),
    ] = None,
    tools: Tools = None,
    python: Python = None,
    as_json: AsJson = False,
) -> None:
    """Start or rescale the local fleet, and keep it until `down`."""
    connect(tools).up(
        executors=executors,
        verifiers=verifiers,
        recoverers=recoverers,
        coordinators=coordinators,
        pools=pool or (),
        flower=flower,
        python=python,
        replicas=replicas,
    )
    ps(as_json)


def down(
    timeout: Annotated[
        str, Option(metavar="DURATION", help="How long running tools get to finish.")
    ] = "10s",
    as_json: AsJson = False,
) -> None:
    """Stop the local fleet. Unfinished runs can be resumed."""
    connect().down(timeout)
    ps(as_json)


def ps(as_json: AsJson = False) -> None:
    """List the local fleet's processes. Starts nothing."""
    fleet = connect().ps()
    if as_json:
        emit(fleet)
    elif not fleet.processes:
        say("The fleet is down.")
    else:
        rows = (
            (p.role, p.pid, p.pool or "", p.slots or "", "draining" if p.draining else "")
            for p in fleet.processes
        )
        table(("ROLE", "PID", "POOL", "SLOTS", ""), rows)
        if fleet.api_url:
            say(f"API: {fleet.api_url}")
        if fleet.flower_url:
            say(f"Flower: {fleet.flower_url}, as {fleet.flower_login}")


def doctor(as_json: AsJson = False) -> None:
    """Check this machine and the fleet, and say what to mend."""
    findings = connect().doctor()
    if as_json:
        emit({"ok": not any(finding.exit_code for finding in findings), "checks": findings})
    else:
        for finding in findings:
            say(f"{finding.state:<8}{finding.name}: {finding.detail}")
    raise Exit(max(finding.exit_code for finding in findings))
