"""Commands that look after what is stored."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agenttrace.cli.options import AsJson, connect
from agenttrace.cli.output import emit, one_line, say, tell
from agenttrace.errors import Refused
from agenttrace.states import SandboxRule
from agenttrace.views.runs import BackupView

File = Annotated[Path, Argument(metavar="FILE", show_default=False)]


def backup(file: File, as_json: AsJson = False) -> None:
    """Write every tenant's graph and blobs to a new file, while the fleet works."""
    done = connect().backup(file)
    if as_json:
        emit(done)
    else:
        say(f"Wrote {file}. Tenants: {len(done.tenants)}. Blobs: {done.blobs}.")
        _warn(done)


def restore(file: File, as_json: AsJson = False) -> None:
    """Restore a backup into an empty fleet. Unfinished runs come back paused."""
    done = connect().restore(file)
    if as_json:
        emit(done)
        return
    say(f"Restored the fleet as it was at {done.created.astimezone():%Y-%m-%d %H:%M:%S}.")
    _warn(done)
    if done.paused:
        say(f"Paused runs: {done.paused}. Uncertain tasks: {done.uncertain}.")
        say("  agenttrace runs --state paused")


def _warn(done: BackupView) -> None:
    for warning in done.warnings:
        tell(f"Warning: {one_line(warning, 1000)}")


def salvage(as_json: AsJson = False) -> None:
    """Go on from a damaged log, or a failover that lost writes. It is treated as a restore."""
    client = connect()
    kept, behind = client.salvage(), client.accept_lost_writes()
    if as_json:
        emit({"file": kept and str(kept)} | ({"graphs": behind} if behind else {}))
    elif kept or behind:
        lost = f"The rest of the log is in {kept}" if kept else f"Behind: {', '.join(behind)}"
        say(f"{lost}. Unfinished runs are paused:")
        say("  agenttrace runs --state paused")
    else:
        say("No damage was found in the log.")


def archive(
    runs: Annotated[list[str] | None, Argument(metavar="[RUN]...", show_default=False)] = None,
    older_than: Annotated[
        str | None, Option(metavar="DURATION", help="How long ago a run ended.", show_default=False)
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the runs.")] = False,
    all_tenants: Annotated[bool, Option("--all-tenants", help="Not only yours.")] = False,
    as_json: AsJson = False,
) -> None:
    """Move finished runs out of the database's memory. They can be read as before."""
    _require_unit(older_than or "")
    done = connect().archive(
        *runs or (), older_than=older_than, dry_run=dry_run, all_tenants=all_tenants
    )
    if as_json:
        emit(done)
        return
    what = "Runs that would be archived" if dry_run else "Archived runs"
    say(f"{what}: {done.runs}. Their tasks: {done.tasks}.")
    for run, reason in done.stayed.items():
        say(f"{run} stays: {reason.rstrip('.')}.")


def _require_unit(older_than: str) -> None:
    if older_than.strip().isdecimal() and int(older_than):
        raise Refused(f"--older-than needs a unit, such as {older_than.strip()}d.")


def prune(
    older_than: Annotated[
        str, Option(metavar="DURATION", help="How long ago a run ended.", show_default=False)
    ],
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the runs.")] = False,
    all_tenants: Annotated[bool, Option("--all-tenants", help="Not only yours.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete old runs and their blobs, but not the evidence that procedures rest on."""
    _require_unit(older_than)
    done = connect().prune(older_than, dry_run=dry_run, all_tenants=all_tenants)
    if as_json:
        emit(done)
    elif dry_run:
        say(f"Runs that would be deleted: {done.runs}.")
    else:
        say(f"Deleted runs: {done.runs}. Deleted blobs: {done.blobs}.")


def tenant(
    name: Annotated[str, Argument(metavar="TENANT", show_default=False)],
    sandbox: Annotated[
        SandboxRule | None, Option(help="`offline` is `required`, and never with the network.")
    ] = None,
    folder: Annotated[
        list[str] | None, Option(metavar="DIR", help="May hold its workspaces.")
    ] = None,
    secret: Annotated[list[str] | None, Option(metavar="NAME", help="It may name this.")] = None,
    pool: Annotated[list[str] | None, Option(metavar="NAME", help="It may use this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show or set a tenant's rules. A list replaces the one before; '*' is any, and '' none."""
    folders, secrets, pools = (
        list(filter(None, given)) if given else None for given in (folder, secret, pool)
    )
    rules = connect().tenant(name, sandbox=sandbox, folders=folders, secrets=secrets, pools=pools)
    if as_json:
        emit(rules)
    else:
        say(f"For {rules.tenant}, the sandbox is {rules.sandbox}.")
        for kind in ("folders", "secrets", "pools"):
            say(f"Its {kind}: {', '.join(getattr(rules, kind)) or 'none'}")
