"""Finds the primary that Redis Sentinel has chosen."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import redis

from agenttrace.graph.database.faults import is_passing
from agenttrace.graph.database.replicas import Primary, Standing, missing_replicas
from agenttrace.graph.database.servers import Panel, Server, Words, quick_server
from agenttrace.graph.database.witness import Witness
from agenttrace.system.addresses import Group, Place

KNOWN_SECONDS = 5.0
# Sentinel chooses by what the replicas told it up to a second before, and pings once a second.
LEAST_DOWN_AFTER_MS = 2500


class Report(NamedTuple):
    """What one sentinel says."""

    primary: Place
    epoch: int
    flags: frozenset[str]
    unanswered_ms: int
    down_after_ms: int
    replicas: int
    sentinels: int
    quorum: int

    @property
    def sees_it_well(self) -> bool:
        return self.flags == {"master"} and self.unanswered_ms < self.down_after_ms / 4


def latest(reports: Sequence[Report]) -> Report:
    return max(reports, key=lambda report: report.epoch)


def standing_in(reports: Sequence[Report], place: Place, epoch: int) -> Standing:
    if not reports:
        return Standing(doubt="no sentinel answers")
    if (newest := latest(reports)).epoch > epoch:
        return Standing(loss=f"{newest.primary} has replaced its primary {place}")
    if any(report.flags & {"o_down", "failover_in_progress"} for report in reports):
        return Standing(doubt="a failover is under way")
    everyone = max(report.sentinels for report in reports)
    well = sum(report.primary == place and report.sees_it_well for report in reports)
    if well <= everyone // 2:
        return Standing(doubt=f"only {well} of the {everyone} sentinels vouch for it")
    return Standing()


def warnings_in(reports: Sequence[Report], holds_data: bool = True) -> list[str]:
    if not reports:
        return ["No sentinel answers, so there can be no failover."]
    everyone = max(report.sentinels for report in reports)
    found = []
    if len(reports) < everyone:
        found.append(
            f"Only {len(reports)} of the {everyone} sentinels answer, or are in the address. "
            "`SENTINEL RESET` makes the others forget one that is gone for good."
        )
    if everyone < 3:
        found.append(f"A failover needs most sentinels, so {everyone} are too few. Have three.")
    if not holds_data:
        return found
    if (quorum := min(report.quorum for report in reports)) <= everyone // 2:
        found.append(
            f"The sentinels have the quorum {quorum}, and could lose writes. "
            f"Set it to {everyone // 2 + 1}."
        )
    if (wait := min(report.down_after_ms for report in reports)) < LEAST_DOWN_AFTER_MS:
        found.append(
            f"The sentinels have down-after-milliseconds {wait}, and could choose a replica that "
            f"is behind. Set it to {LEAST_DOWN_AFTER_MS} or more."
        )
    return found


class Sentinels:
    def __init__(self, group: Group) -> None:
        self.group = group
        own = replace(group, login="")
        self.panel = Panel(lambda place: quick_server(own.url_of(place), **group.sentinel_login))

    def ask(self) -> list[Report]:
        """One report from each sentinel that answers, under however many names."""
        return list(dict(self.panel.ask(self.group.places, self._report).values()).values())

    def require_answers(self) -> list[Report]:
        if not (reports := self.ask()):
            raise redis.ConnectionError(f"no sentinel names its primary ({self.panel.trouble})")
        return reports

    def _report(self, sentinel: Server) -> tuple[str, Report]:
        words = sentinel.execute(("SENTINEL", "MASTER", self.group.name))
        said = dict(zip(words[::2], words[1::2], strict=True))
        # The first reply names the old primary until every replica follows the new one.
        host, port = sentinel.execute(("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.group.name))
        return sentinel.execute(("SENTINEL", "MYID")), Report(
            Place(host, int(port)),
            epoch=int(said["config-epoch"]),
            flags=frozenset(said["flags"].split(",")),
            unanswered_ms=int(said["last-ping-sent"]),
            down_after_ms=int(said["down-after-milliseconds"]),
            replicas=int(said["num-slaves"]),
            sentinels=int(said["num-other-sentinels"]) + 1,
            quorum=int(said["quorum"]),
        )


class Monitored:
    """All graphs are on one primary, which the sentinels replace when it fails."""

    is_sharded = False

    def __init__(self, group: Group, witness: Witness | None) -> None:
        self.group, self.witness = group, witness
        self.sentinels = Sentinels(group)
        self._chosen: tuple[tuple[Place, int], Primary] | None = None
        self._known_until = -math.inf

    def primary_of(self, graph: str) -> Primary:
        if not self._chosen:
            self._follow(self.sentinels.require_answers())
        elif time.monotonic() >= self._known_until:
            self._follow(self.sentinels.ask())
        assert self._chosen
        return self._chosen[1]

    def primaries(self) -> list[Server]:
        self._known_until = -math.inf
        return [self.primary_of("")]

    def parts(self) -> object:
        return self.primaries()

    def execute(self, graph: str, words: Words, keeps_connection: bool) -> Any:
        primary = self.primary_of(graph)
        try:
            return primary.execute(words, keeps_connection)
        except Exception as error:
            if is_passing(error):
                self._known_until = -math.inf
                primary.note_break(error)
            raise

    def _follow(self, reports: Sequence[Report]) -> None:
        """If none answers, the primary stays. It then needs all of its replicas."""
        self._known_until = time.monotonic() + KNOWN_SECONDS
        if not reports:
            return
        place, epoch = choice = (newest := latest(reports)).primary, newest.epoch
        # A sentinel that was cut off still names the old one.
        is_stale = (
            self._chosen and epoch < self._chosen[0][1] and len(reports) * 2 <= newest.sentinels
        )
        if not self._chosen or (self._chosen[0] != choice and not is_stale):

            def look() -> Standing:
                self._follow(found := self.sentinels.ask())
                return standing_in(found, place, epoch)

            url, wait_for = self.group.url_of(place), self.group.wait_for or 1
            self._chosen = choice, Primary(url, place, wait_for, look, self.witness)
        self._chosen[1].count_replicas(max(report.replicas for report in reports))

    def warnings(self) -> list[str]:
        self._follow(reports := self.sentinels.ask())
        return missing_replicas(self.primary_of("")) + warnings_in(reports)

    def release(self) -> None:
        if self._chosen:
            self._chosen[1].release()

    def close(self) -> None:
        self.sentinels.panel.close()
        if self._chosen:
            self._chosen[1].close()
