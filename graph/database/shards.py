"""Finds the shard of Redis Cluster that has a graph. Each graph is one key."""

import math
import time
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import redis
from redis.crc import key_slot

from agenttrace.errors import PartAway
from agenttrace.graph.database.faults import is_passing, is_too_slow
from agenttrace.graph.database.replicas import Primary, Standing, missing_replicas
from agenttrace.graph.database.servers import SILENT_SECONDS, Panel, Server, Words, quick_server
from agenttrace.graph.database.witness import Witness
from agenttrace.system.addresses import Group, Place

KNOWN_SECONDS = 5.0
DOUBTED_SECONDS = 0.25
LASTING_SECONDS = 10.0  # longer than a failover should take


class Node(NamedTuple):
    """A line of CLUSTER NODES."""

    id: str
    place: Place
    flags: frozenset[str]
    follows: str
    epoch: int
    slots: tuple[range, ...]

    def has(self, slot: int) -> bool:
        return any(slot in part for part in self.slots)


type Views = Mapping[Place, Sequence[Node]]
"""The cluster, as each primary that has answered sees it."""


def nodes_in(listing: str, asked: Place) -> list[Node]:
    nodes = []
    for line in listing.splitlines():
        id, address, flags, follows, _, _, epoch, _, *parts = line.split()
        numbers, name, *_ = [*address.split(","), ""]
        ip, _, port = numbers.partition("@")[0].rpartition(":")
        bounds = (part.split("-") for part in parts if not part.startswith("["))
        slots = tuple(range(int(ends[0]), int(ends[-1]) + 1) for ends in bounds)
        place = Place(name or ip or asked.host, int(port))
        nodes.append(Node(id, place, frozenset(flags.split(",")), follows, int(epoch), slots))
    return nodes


def owners_in(views: Views) -> list[Node]:
    """The primaries with slots, the latest choice first. Each knows best what it has itself."""
    nodes = [node for view in views.values() for node in view]
    ranked = sorted(nodes, key=lambda node: (node.epoch, "myself" in node.flags))
    by_id = {node.id: node for node in ranked if node.slots}
    owners: list[Node] = []
    for node in sorted(by_id.values(), key=lambda node: -node.epoch):
        is_replaced = all(
            any(owner.has(part[0]) and owner.has(part[-1]) for owner in owners)
            for part in node.slots
        )
        owners += [] if is_replaced else [node]
    return owners


def standing_in(views: Views, id: str) -> Standing:
    owners = owners_in(views)
    if owners and id not in (owner.id for owner in owners):
        return Standing(loss="it has another primary now")
    well = sum(
        any(node.id == id and node.slots and not node.flags & {"fail", "fail?"} for node in view)
        for view in (views.get(owner.place, ()) for owner in owners)
    )
    if well <= len(owners) // 2:
        return Standing(doubt=f"only {well} of the cluster's primaries vouch for it")
    return Standing()


def has_replicas(views: Views) -> bool:
    """A primary that was replaced is listed as failed, until it returns as a replica."""
    nodes = (node for view in views.values() for node in view)
    return any("slave" in n.flags or ("fail" in n.flags and not n.slots) for n in nodes)


class Sharded:
    is_sharded = True

    def __init__(self, group: Group, witness: Witness | None) -> None:
        self.group, self.witness = group, witness
        self.panel = Panel(lambda place: quick_server(group.url_of(place)))
        self._shards: list[tuple[Node, Primary]] = []
        self._others: list[Place] = []
        self._looked_at, self._known_seconds = -math.inf, KNOWN_SECONDS

    def primary_of(self, graph: str) -> Primary:
        slot = key_slot(graph.encode())
        for node, primary in self._known():
            if node.has(slot):
                return primary
        self._known_seconds = DOUBTED_SECONDS
        raise PartAway(f"No shard of the database has the slot {slot}.")

    def known_primaries(self) -> list[Primary]:
        return [primary for _, primary in self._known()]

    def primaries(self) -> list[Server]:
        self._look()
        return [*self.known_primaries()]

    def parts(self) -> object:
        self._look()
        return {(node.place, node.slots) for node, _ in self._known()}

    def execute(self, graph: str, words: Words, keeps_connection: bool) -> Any:
        try:
            return self.execute_on(self.primary_of(graph), words, keeps_connection)
        except PartAway as away:
            if not isinstance(away.__cause__, redis.exceptions.MovedError):
                raise
        self._look()  # it was not carried out
        return self.execute_on(self.primary_of(graph), words, keeps_connection)

    def execute_on(self, primary: Primary, words: Words, keeps_connection: bool = False) -> Any:
        try:
            if self.panel.silent_seconds(primary.place) >= SILENT_SECONDS:
                raise redis.ConnectionError("it does not answer")
            return primary.execute(words, keeps_connection)
        except Exception as error:
            if not is_passing(error) or is_too_slow(error) or "empty key" in str(error):
                raise
            self._known_seconds = DOUBTED_SECONDS
            primary.note_break(error)
            is_moving = isinstance(error, redis.exceptions.AskError)
            cause = "the graph is moving to another" if is_moving else str(error).rstrip(".")
            raise PartAway(
                f"A shard of the database (FalkorDB at {primary.place}) is unavailable: {cause}.",
                is_lasting=primary.broken_seconds >= LASTING_SECONDS,
            ) from error

    def _known(self) -> list[tuple[Node, Primary]]:
        if time.monotonic() - self._looked_at >= self._known_seconds:
            self._look()
        if not self._shards:
            self._known_seconds = 0
            raise redis.ConnectionError(f"no server names the shards ({self.panel.trouble})")
        return self._shards

    def _look(self) -> Views:
        self._looked_at, self._known_seconds = time.monotonic(), KNOWN_SECONDS
        views = self._ask([node.place for node, _ in self._shards])
        for place in dict.fromkeys([*self._others, *self.group.places]):
            views = views or self._ask([place])
        asked = {*views, *(node.place for node, _ in self._shards)}
        views |= self._ask([node.place for node in owners_in(views) if node.place not in asked])
        if views:
            self._follow(views)
        return views

    def _ask(self, places: Sequence[Place]) -> dict[Place, Sequence[Node]]:
        listings = self.panel.ask(places, lambda server: server.execute(("CLUSTER", "NODES")))
        return {place: nodes_in(listing, place) for place, listing in listings.items()}

    def _follow(self, views: Views) -> None:
        nodes = {node for view in views.values() for node in view}
        wait_for = self.group.wait_for or int(has_replicas(views))
        known = {(n.id, n.place, n.epoch, n.slots, p.wait_for): p for n, p in self._shards}
        shards = []
        for owner in owners_in(views):
            primary = known.get((owner.id, owner.place, owner.epoch, owner.slots, wait_for))
            primary = primary or self._primary(owner, wait_for)
            primary.count_replicas(len({node.id for node in nodes if node.follows == owner.id}))
            shards.append((owner, primary))
        self._shards, self._others = shards, [node.place for node in nodes]

    def _primary(self, node: Node, wait_for: int) -> Primary:
        def look() -> Standing:
            standing = standing_in(self._look(), node.id)
            is_silent = self.panel.silent_seconds(node.place) >= SILENT_SECONDS
            return Standing(loss="it does not answer") if is_silent else standing

        key = next(k for n in count() if node.has(key_slot((k := f"barrier:{n}").encode())))
        return Primary(self.group.url_of(node.place), node.place, wait_for, look, self.witness, key)

    def warnings(self) -> list[str]:
        views, found = self._look(), []
        for node, primary in self._known():
            if node.place in views:
                found += missing_replicas(primary)
            else:
                found.append(f"The shard at {node.place} does not answer, so its tenants wait.")
        return found

    def release(self) -> None:
        for _, primary in self._shards:
            primary.release()

    def close(self) -> None:
        self.panel.close()
        for _, primary in self._shards:
            primary.close()
