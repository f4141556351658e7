"""Whether a server's version and settings keep the guarantees."""

from contextlib import suppress
from typing import Any

import redis

from agenttrace.errors import Refused
from agenttrace.graph.database.replicas import Primary
from agenttrace.graph.database.servers import Layout, Server, quick_server
from agenttrace.graph.database.versions import judge_version
from agenttrace.system.addresses import Group, without_password

WANTED = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
WANTED_OF_SHARDS = {"cluster-require-full-coverage": "no"}


def check_group(layout: Layout, group: Group) -> list[str]:
    """Each primary, and each replica that could become one."""
    warnings, is_sharded = layout.warnings(), layout.is_sharded
    for primary in layout.primaries():
        assert isinstance(primary, Primary)
        try:
            asked = quick_server(primary.url) if is_sharded else primary
            warnings += check_server(asked, f"The database {primary.place}", is_sharded)
            places = sorted(primary.replica_places())
        except redis.RedisError:
            if not is_sharded:
                raise
            continue  # what does not answer has its warning already
        priorities = set()
        for place in places:
            with suppress(redis.RedisError):
                replica = quick_server(group.url_of(place))
                warnings += check_server(replica, f"The replica {place}", is_sharded)
                priorities.add(replica.client.info("replication").get("slave_priority"))
        if not is_sharded and (0 in priorities or len(priorities) > 1):
            warnings.append(
                "A replica has replica-priority 0, or another than the rest, so the sentinels "
                "could choose one that is behind. Give all the same, once they are in step."
            )
    return list(dict.fromkeys(warnings))


def check_server(server: Server, name: str, is_shard: bool) -> list[str]:
    """Refuses one that could give wrong results, and returns warnings of lesser risks."""
    _require_right_scheme(server, is_shard)
    try:
        modules = server.client.info("modules").get("modules", ())
    except redis.ResponseError:
        modules = ()
    version = next((module["ver"] for module in modules if module["name"] == "graph"), None)
    return judge_version(version) + _check_configuration(server, name, is_shard)


def _require_right_scheme(server: Server, is_shard: bool) -> None:
    mode = server.client.info("server").get("redis_mode")
    if mode == "sentinel" or (mode == "cluster" and not is_shard):
        raise Refused(
            f"{without_password(server.url)} is in {mode} mode, "
            f"so its address must start with redis+{mode}://."
        )


def _check_configuration(server: Server, name: str, is_shard: bool) -> list[str]:
    try:
        result_limit = _of_module(server, "RESULTSET_SIZE")
    except redis.ResponseError as error:
        raise Refused(f"{without_password(server.url)} is not FalkorDB: {error}") from None
    if result_limit >= 0:
        raise Refused(
            f"{name} has RESULTSET_SIZE {result_limit}, which cuts results silently. "
            "Start it with RESULTSET_SIZE -1."
        )
    wanted = WANTED | (WANTED_OF_SHARDS if is_shard else {})
    try:
        found = server.client.config_get(*wanted)
    except redis.ResponseError:
        return [f"{name} hides its settings, so it may lose writes in a crash."]
    found["EFFECTS_THRESHOLD"] = str(_of_module(server, "EFFECTS_THRESHOLD"))
    return [
        f"{name} has {setting} {found[setting]}, and "
        f"{'stops with any shard' if setting in WANTED_OF_SHARDS else 'could lose writes'}. "
        f"Set it to {value}."
        for setting, value in {**wanted, "EFFECTS_THRESHOLD": "0"}.items()
        if found[setting] != value
    ]


def _of_module(server: Server, setting: str) -> Any:
    return server.client.execute_command("GRAPH.CONFIG", "GET", setting)[1]
