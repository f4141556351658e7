"""Decides when a loop host has to be ended, and whose fault that is. No I/O."""

from agenttrace.workers.loops.protocol import Pulse

SHUN_AFTER_SECONDS = 2.0  # of a blocked loop. Then new calls go to another process
END_AFTER_SECONDS = 10.0
SILENT_SECONDS = 30.0  # not even its threads run, as under a long call into C
# Ending it leaves the effects that are under way in doubt, so those get more time.
SPARE_EFFECTS_SECONDS = 30.0


class Health:
    def __init__(self) -> None:
        self.trouble = ""
        """Why the host is to be ended."""
        self.culprits: set[int] | None = set()
        """None if nobody knows."""
        self._blocker: int | None = None
        self._blocked = self._silent = self._troubled = 0.0

    @property
    def takes_more(self) -> bool:
        return not self.trouble and max(self._blocked, self._silent) < SHUN_AFTER_SECONDS

    def must_end(self, has_effects_under_way: bool) -> bool:
        is_spared = has_effects_under_way and self._troubled < SPARE_EFFECTS_SECONDS
        return bool(self.trouble) and not is_spared

    def take(self, pulse: Pulse, blocker: str, has_neighbours: bool) -> float:
        """Returns the seconds that the other calls have lost since the last."""
        lost = max(0.0, pulse.blocked_seconds - self._blocked)
        self._silent, self._blocked, self._blocker = 0.0, pulse.blocked_seconds, pulse.blocker
        if self._blocked >= END_AFTER_SECONDS and has_neighbours:
            self.blame(pulse.blocker, f"{blocker} blocked the event loop")
        return lost

    def pass_time(self, seconds: float, calls: int) -> bool:
        """Returns whether it is silent, and any of several calls may be the cause."""
        # A keeper that was held up itself has not listened meanwhile.
        self._silent += min(seconds, SHUN_AFTER_SECONDS / 2)
        self._troubled += seconds * bool(self.trouble)
        if self._silent >= SILENT_SECONDS and calls > 1:
            self.blame(None, "its event loop stood still")
        return self._silent >= SHUN_AFTER_SECONDS and calls > 1

    def may_blame(self, call: int) -> bool:
        """For not stopping. A call cannot while another has the loop."""
        return not self._blocked or self._blocker == call

    def blame(self, call: int | None, what: str) -> None:
        self.trouble = self.trouble or f"a process that it shared was ended, because {what}"
        if call is not None:
            self.culprits = (self.culprits or set()) | {call}
        elif not self.culprits:
            self.culprits = None
