"""Whether a server's version and settings keep the guarantees."""

from typing import Any

import redis

from agenttrace.errors import Refused
from agenttrace.graph.database.servers import Server
from agenttrace.graph.database.versions import judge_version
from agenttrace.system.addresses import without_password

WANTED = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
WANTED_OF_SHARDS = {"cluster-require-full-coverage": "no"}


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
