"""Redis beside Celery: the doorbell, relays, notes of offers and live output. All may be lost."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from agenttrace.errors import Unavailable
from agenttrace.graph.database.sentinels import Sentinels, latest, warnings_in
from agenttrace.graph.database.servers import ASK_SECONDS, CLIENT_OPTIONS
from agenttrace.system.addresses import Group, Place, group_in, without_password
from agenttrace.system.crashpoints import crash_points

DOORBELL = "agenttrace.doorbell"
FLEET_CHANGED = ""
MAX_RINGS = 64
TIMEOUT_SECONDS = 2
SHORT_WAIT_SECONDS = 0.005  # an idle Redis ends a wait up to 0.1 s late
EMITTED_KEPT = 10_000  # of each task
EMITTED_SECONDS = 600  # after its last

# A worker claims within milliseconds of taking a message. After this long, it was lost.
CLAIM_WITHIN_SECONDS = 1.0


class QueueLoad(NamedTuple):
    depth: int
    offered: set[str]
    """The offers that are still in the queue, or were sent a moment ago."""
    batches: int
    """How many of the messages in the queue have several tasks."""


def sentinel_options(group: Group) -> dict[str, Any]:
    """For the client's own connections to the sentinels."""
    quick = {"socket_timeout": ASK_SECONDS, "socket_connect_timeout": ASK_SECONDS, "protocol": 2}
    tls = {"ssl": True, **group.tls} if group.scheme == "rediss" else {}
    return quick | tls | group.sentinel_login | {"retry": Retry(NoBackoff(), 0)}


def find_primary(sentinels: Sentinels, _name: str) -> Place:
    """In place of the client's own search, which waits for a lost sentinel at each new pool, and
    believes the first that answers, though it may have been cut off.
    """
    reports = sentinels.require_answers()
    newest = latest(reports)
    if all("s_down" in report.flags for report in reports if report.epoch == newest.epoch):
        raise redis.ConnectionError(f"its primary {newest.primary} is down")
    return newest.primary


class Broker:
    def __init__(self, url: str) -> None:
        self.url, group = url, group_in(url)
        options = CLIENT_OPTIONS | {
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 0),
        }
        self.redis: Any
        self.sentinels, self._epoch = Sentinels(group) if group else None, -1
        if group and self.sentinels:
            manager: Any = redis.Sentinel([])
            manager.discover_master = partial(find_primary, self.sentinels)
            self.redis = manager.master_for(
                group.name,
                **options,
                **group.server_login,
                **group.tls,
                ssl=group.scheme == "rediss",
            )
        else:
            self.redis = redis.Redis.from_url(url, **options)

    def has_moved(self) -> bool:
        """Since this was last asked."""
        if not (self.sentinels and (reports := self.sentinels.ask())):
            return False
        before, self._epoch = self._epoch, max(self._epoch, latest(reports).epoch)
        return 0 <= before < self._epoch

    def warnings(self) -> list[str]:
        if not self.sentinels:
            return []
        reports = self.sentinels.ask()
        is_alone = reports and not latest(reports).replicas
        return warnings_in(reports, holds_data=False) + ["It has no replica."] * bool(is_alone)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            address = without_password(self.url)
            raise Unavailable(
                f"The broker (Redis at {address}) is unavailable: {str(error).rstrip('.')}."
            ) from error

    def ping(self) -> None:
        with self.reaching():
            self.redis.ping()

    def ring(self, tenant: str) -> None:
        """Wake a coordinator. Its poll covers a ring that is lost."""
        with suppress(Unavailable), self.reaching(), crash_points("ring"):
            pipeline = self.redis.pipeline(transaction=False)
            pipeline.lpush(DOORBELL, tenant).ltrim(DOORBELL, 0, MAX_RINGS - 1).execute()

    def wait_for_rings(self, seconds: float) -> set[str]:
        with self.reaching():
            if seconds <= SHORT_WAIT_SECONDS:
                time.sleep(max(seconds, 0))
                return set(self.redis.lpop(DOORBELL, MAX_RINGS) or ())
            popped = self.redis.blmpop(seconds, 1, DOORBELL, direction="LEFT", count=MAX_RINGS)
        return set(popped[1]) if popped else set()

    def relay(self, queues: Iterable[Any], keys: list[str], own: str) -> tuple[bool, bool]:
        """Whether a slot took the keys, and whether a message waits in the caller's `own` queue."""
        pipeline = self.redis.pipeline(transaction=False).llen(own)
        for queue in queues:
            _give_if_awaited(pipeline, queue, " ".join(keys))
        with self.reaching(), crash_points("relay"):
            depth, *replies = pipeline.execute()
        return not any(replies[1::2]), depth > 0

    def await_relay(self, queue: str, own: str, seconds: float) -> list[str]:
        """Gives nothing as soon as a message is sent to the caller's `own` queue."""
        with self.reaching():
            popped = self.redis.blpop([_relays(queue), _relays(own)], seconds)
        return str(popped[1]).split() if popped else []

    def emit(self, tenant: str, task: str, item: str) -> None:
        key = _emitted(tenant, task)
        with suppress(Unavailable), self.reaching():
            pipeline = self.redis.pipeline(transaction=False)
            pipeline.xadd(key, {"": item}, maxlen=EMITTED_KEPT).expire(
                key, EMITTED_SECONDS
            ).execute()

    def emitted(self, tenant: str, task: str, after: str, limit: int) -> list[tuple[str, str]]:
        """Each item after its place."""
        with suppress(Unavailable), self.reaching():
            found = self.redis.xrange(_emitted(tenant, task), f"({after}", count=limit)
            return [(place, item[""]) for place, item in found]
        return []

    def loads(self, queues: Collection[str], now: float) -> dict[str, QueueLoad]:
        pipeline = self.redis.pipeline(transaction=False)
        for queue in queues:
            pipeline.llen(queue).lrange(_notes(queue), 0, -1)
        with self.reaching():
            replies = pipeline.execute()
        loads = {}
        for queue, depth, notes in zip(queues, replies[::2], replies[1::2], strict=True):
            # Both lists have the newest first, so the first `depth` notes are of waiting messages.
            messages = list(map(_read_note, notes))
            offered: set[str] = set()
            for place, (sent, offers) in enumerate(messages):
                if place < depth or abs(now - sent) < CLAIM_WITHIN_SECONDS:
                    offered |= offers
            batches = sum(len(offers) > 1 for _, offers in messages[:depth])
            loads[queue] = QueueLoad(depth, offered, batches)
        return loads

    def note_offers(self, queue: str, messages: list[list[str]], now: float, keep: int) -> None:
        notes = [" ".join([str(now), *offers]) for offers in messages]
        with self.reaching(), crash_points("offer"):
            pipeline = self.redis.pipeline(transaction=False)
            for _ in messages:
                _give_if_awaited(pipeline, queue, "")
            pipeline.lpush(_notes(queue), *notes).ltrim(_notes(queue), 0, keep - 1).execute()


@lru_cache(256)  # every pass reads the same ones again
def _read_note(note: str) -> tuple[float, frozenset[str]]:
    sent, *offers = note.split()
    return float(sent), frozenset(offers)


def _give_if_awaited(pipeline: Any, queue: str, words: str) -> None:
    """Redis serves a blocked client between the two commands."""
    pipeline.lpush(_relays(queue), words).rpop(_relays(queue))


def _relays(queue: str) -> str:
    return f"agenttrace.relays.{queue}"


def _notes(queue: str) -> str:
    return f"agenttrace.offers.{queue}"


def _emitted(tenant: str, task: str) -> str:
    return f"agenttrace.emitted.{tenant}.{task}"
