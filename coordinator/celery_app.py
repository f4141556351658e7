"""The Celery app. Its messages are hints: the graph's leases decide who does what."""

import os
import socket
import ssl
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from celery import Celery
from kombu.transport.redis import SentinelChannel, SentinelTransport
from kombu.transport.virtual import QoS

from agenttrace.coordinator.broker import TIMEOUT_SECONDS, find_primary, sentinel_options
from agenttrace.graph.database.sentinels import Sentinels
from agenttrace.states import Role
from agenttrace.system.addresses import group_in

TASK_NAMES = {
    Role.EXECUTOR: "agenttrace.execute",
    Role.VERIFIER: "agenttrace.verify",
    Role.RECOVERY: "agenttrace.recover",
}
KEEPALIVE = {"TCP_KEEPIDLE": 3, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 4}


class Message(NamedTuple):
    tenant: str
    run: str
    tasks: list[str]
    is_suspect: bool
    """One of the tasks is near to being poison."""
    pace: Any
    room: int
    """How many tasks at a time the slot may then take from other slots."""
    claims_from: str
    """For a verifier: the tasks' queue in the graph, if they are fresh from an executor."""
    shares_loop: bool


class _Channel(SentinelChannel):  # type: ignore[misc]
    def _sentinel_managed_pool(self, asynchronous: bool = False) -> Any:
        pool = super()._sentinel_managed_pool(asynchronous)
        if find := self.connection.client.transport_options.get("find_primary"):
            pool.sentinel_manager.discover_master = find
        return pool


def make_app(broker_url: str, sentinels: Sentinels | None = None) -> Any:
    """`sentinels` that are asked anyway know already which of them is lost."""
    # Celery prefers these variables to any setting, and they may be set for the user's own app.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    # Else a worker that stops while the broker is away dumps its messages into a temporary file.
    QoS.restore_at_shutdown = False
    app = Celery("agenttrace", fixups=[], set_as_current=True)
    app.conf.update(
        broker_url=_for_celery(broker_url),
        task_acks_late=False,  # leases redeliver; the visibility timeout would take an hour
        task_ignore_result=True,
        task_publish_retry=False,  # the next pass offers it again
        worker_disable_prefetch=True,  # else a short task waits behind a long one
        worker_prefetch_multiplier=1,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_proc_alive_timeout=60,  # a busy machine is slow to start a slot
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            "ack_emulation": False,  # with it, a worker crashes when the broker dies under load
            "max_retries": 0,
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
        },
    )
    if group := group_in(broker_url):
        _use_sentinels(app.conf, sentinels or Sentinels(group))
    return app


def _use_sentinels(settings: Any, sentinels: Sentinels) -> None:
    group, SentinelTransport.Channel = sentinels.group, _Channel
    settings.broker_url = ";".join(f"sentinel://{group.login}{place}" for place in group.places)
    settings.broker_transport_options |= {
        "master_name": group.name,
        "sentinel_kwargs": sentinel_options(group),
        "find_primary": partial(find_primary, sentinels),
        # A worker that writes to a lost machine can do nothing else for this long.
        "socket_timeout": TIMEOUT_SECONDS,
        # So that Flower, which only listens, notices a lost machine.
        "socket_keepalive": True,
        "socket_keepalive_options": {
            getattr(socket, name): value
            for name, value in KEEPALIVE.items()
            if hasattr(socket, name)
        },
    }
    if group.scheme == "rediss":
        checked = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
        settings.broker_use_ssl = checked | group.tls


def _for_celery(url: str) -> str:
    if not url.startswith("rediss://"):
        return url.replace("unix://", "redis+socket://", 1)
    # Left to itself, Celery accepts any certificate.
    address, _, query = url.partition("?")
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true", **dict(parse_qsl(query))}
    return f"{address}?{urlencode(options)}"
