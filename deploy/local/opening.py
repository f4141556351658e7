"""Makes a database's folder fit to start from, or says why it is not."""

from pathlib import Path

from agenttrace.deploy.local import append_log, location
from agenttrace.deploy.local.home import Home
from agenttrace.errors import Refused


def mend_log(home: Home, data: Path, has_failed: bool) -> Path | None:
    """Returns where a part was set aside. Reading the whole log takes a reason."""
    append_log.sync_log(data)
    is_suspect = has_failed or append_log.ends_in_zeros(data)
    damage = append_log.find_damage(data) if is_suspect else None
    if damage and not damage.is_torn_end:
        raise Refused(damage.refusal())
    if append_log.has_lost_writes(data, damage):
        with location.changing(home) as known:
            known.lost_writes = True
        (data / append_log.NOTED_END).unlink()
    return damage and append_log.set_aside(data, damage)
