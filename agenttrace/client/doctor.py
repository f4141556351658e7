"""What `doctor` looks at."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable

from agenttrace.coordinator.broker import Broker
from agenttrace.coordinator.reporting.reporter import protocol_warning
from agenttrace.deploy.local.append_log import SET_ASIDE
from agenttrace.deploy.local.checkout import exposure
from agenttrace.deploy.local.home import Home
from agenttrace.errors import AgentTraceError, PartAway, Refused, Unavailable
from agenttrace.graph.database.replicas import Primary
from agenttrace.graph.manager import Store
from agenttrace.graph.store.schedule.pools import unshared
from agenttrace.states import Role
from agenttrace.system.addresses import without_password
from agenttrace.system.disk import lack_of_room
from agenttrace.system.settings import DEFAULT_TENANT, Settings, find_home
from agenttrace.views.fleet import Finding, FleetView, PoolView
from agenttrace.workers.tools.sandbox import why_unavailable

LOW_DISK_BYTES = 500 << 20


class _Doubt(Exception):
    pass


def examine(fleet: Callable[[], FleetView], *, is_remote: bool) -> list[Finding]:
    through_api: dict[str, Callable[[], str]] = {
        "database": lambda: _judge_settings(fleet().warnings),
        "workers": lambda: _judge_workers(fleet(), is_remote),
        "sharing": lambda: _judge_sharing(fleet().unshared),
        "records": lambda: _judge_records(fleet().faults),
    }
    if is_remote:
        checks = through_api
    elif os.environ.get("AGENTTRACE_GRAPH_URL"):
        checks = {"database": _database, "broker": _broker, "folder": _folder}
        checks |= {"blobs": _blobs, "sharing": _sharing_with_this_host, "sandbox": _sandbox}
        checks |= {"pools": lambda: _judge_pools(Store(Settings.from_environment()).pools())}
        checks |= {"records": lambda: _judge_records(Store(Settings.from_environment()).faults())}
    else:
        checks = {"folder": _folder, **through_api, "sandbox": _sandbox}
    if not is_remote and protocol_warning(os.environ):
        checks["traces"] = lambda: _judge_settings([protocol_warning(os.environ)])
    findings = []
    for name, check in checks.items():
        try:
            findings.append(Finding(name=name, state="ok", detail=check()))
        except _Doubt as doubt:
            findings.append(Finding(name=name, state="warning", detail=str(doubt)))
        except AgentTraceError as error:
            failed = Finding(
                name=name, state="failed", detail=str(error), exit_code=error.exit_code
            )
            return [*findings, failed]  # the later checks rest on this one
    return findings


def _folder() -> str:
    home = Home(find_home())
    home.prepare()
    try:
        with tempfile.TemporaryFile(dir=home.path) as file:
            file.write(b"written")
    except OSError as error:
        raise Refused(f"{home.path} cannot be written: {error.strerror}.") from None
    free = shutil.disk_usage(home.path).free
    if free < LOW_DISK_BYTES:
        raise _Doubt(f"{home.path} {lack_of_room(home.path) or f'has only {free >> 20} MB free'}")
    for rest in home.data.glob(f"{SET_ASIDE}-*"):
        raise _Doubt(f"a damaged part of the database's log is in {rest}. Delete it once seen")
    if exposed := exposure(home.path):
        raise _Doubt(f"{home.path}: {exposed}")
    return f"{home.path} is private, with {free >> 20:,} MB free"


def _judge_settings(warnings: list[str]) -> str:
    if warnings:
        raise _Doubt(" ".join(warnings))
    return "answers, syncs every write, and cuts no result"


def _judge_records(faults: list[str]) -> str:
    if faults:
        raise _Doubt(" ".join(faults))
    return "none was found unreadable"


def _database() -> str:
    store = Store(Settings.from_environment())
    said = _judge_settings(store.database.check_settings() + _unconfirmed(store))
    if not store.database.group:
        return said
    with store.database.reaching():
        primaries = [one for one in store.database.layout.primaries() if isinstance(one, Primary)]
    named = (f"{primary.place} with {primary.replicas} replicas" for primary in primaries)
    fleets = without_password(store.database.primary_of().url).partition("//")[2]
    return f"{said}: {', '.join(named)}" + f". The fleet's graph is on {fleets}" * bool(
        primaries[1:]
    )


def _unconfirmed(store: Store) -> list[str]:
    """Raises if the fleet has to wait for its database."""
    try:
        store.database.uptime_ms()
    except PartAway as away:
        return [str(away)]
    return []


def _broker() -> str:
    (broker := Broker(Settings.from_environment().broker_url)).ping()
    _judge_settings(broker.warnings())
    return "answers"


def _blobs() -> str:
    store = Store(Settings.from_environment())
    blobs, content = store.memory(DEFAULT_TENANT).blobs, b"\0" + os.urandom(16)
    is_whole = blobs.get(reference := blobs.put(content)) == content
    blobs.delete(reference)
    blobs.live_logs()  # a bucket's keys may be allowed all but listing
    if not is_whole:
        raise Unavailable(f"{store.shelf.address} gives back other content than it was given.")
    return f"{store.shelf.address} can be written and read"


def _judge_sharing(troubles: list[str]) -> str:
    if troubles:
        advice = (
            "Every host needs the same AGENTTRACE_BLOBS. Unless all plans have `files: carried`, "
            "it also needs `workspaces` in the same home."
        )
        raise Refused(" ".join([*troubles, advice]))
    return "no worker sees other blobs, or other workspaces that are needed"


def _sharing_with_this_host() -> str:
    store = Store(Settings.from_environment())
    return _judge_sharing(unshared(store.roster.alive(), store.needed_shares(), "this host"))


def _sandbox() -> str:
    # No fault, since most plans do without.
    return f"unavailable: {trouble}" if (trouble := why_unavailable()) else "works"


def _judge_pools(pools: list[PoolView]) -> str:
    if stalled := [f"{p.role} ({p.pool}): {p.stalled}" for p in pools if p.stalled]:
        raise _Doubt(f"stalled: {'; '.join(stalled)}")
    return "none is stalled"


def _judge_workers(fleet: FleetView, is_remote: bool) -> str:
    if not fleet.members and not is_remote:
        return "none is running; they start when a run needs them"
    if fleet.broker_trouble:
        raise Unavailable(fleet.broker_trouble)
    slots: Counter[tuple[str, str]] = Counter()
    for member in fleet.members:
        slots[member.role, member.pool] += member.slots or 1
    pools = {"default", *(member.pool for member in fleet.members if member.pool)}
    wanted = [("coordinator", ""), *((role, pool) for pool in sorted(pools) for role in Role)]
    names = {key: f"{key[0]} ({key[1]})".removesuffix(" ()") for key in wanted}
    if missing := [names[key] for key in wanted if not slots[key]]:
        raise _Doubt(f"not running: {', '.join(missing)}")
    _judge_pools(fleet.pools)
    return ", ".join(f"{slots[key]} {names[key]}" for key in wanted)
