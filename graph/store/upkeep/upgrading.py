"""Brings a database of format 1 to format 2. It can be killed anywhere, and then goes on.

From format 2 on, a graph gains its new indexes as it is opened.
"""

import fcntl
import logging
import time
from collections.abc import Callable
from pathlib import Path

from agenttrace.errors import Refused
from agenttrace.graph.database import queries
from agenttrace.graph.database.connection import Database, Graph
from agenttrace.graph.database.formats import FORMAT_VERSION, stored_name
from agenttrace.system.crashpoints import crash_points
from agenttrace.system.disk import make_folder

NODES_A_STEP = 2000
BACKUP_NAME = "format-1.zip"
OWN_BACKUP_NAME = "backed-up"

log = logging.getLogger(__name__)


def upgrade(database: Database) -> None:
    _move_graphs(database)
    # An older release's write that was sent before the move still reaches the moved graph.
    waiting = database.clients_in_queries()
    while waiting := waiting & database.clients_in_queries():
        time.sleep(0.01)
    names = database.graph_names()
    for name in names:
        if stored_name(name) in names:
            _convert(Graph(database, name, is_open=True))


def upgrade_after_backup(
    database: Database, folder: Path, back_up: Callable[[Path], object]
) -> None:
    file, own = folder / BACKUP_NAME, folder / OWN_BACKUP_NAME
    try:
        make_folder(folder, 0o700)
        with (folder / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if database.graphs_of_format_1() and not own.exists():
                log.warning("Upgrading to format %d, after a backup to %s.", FORMAT_VERSION, file)
                if file.exists():  # it may be of other data, as after a return to the old release
                    file.rename(file.with_stem(f"{file.stem}-{file.stat().st_mtime_ns}"))
                with crash_points("backup"):
                    back_up(file)
            upgrade(database)
    except (OSError, Refused) as error:
        raise Refused(
            f"The data must be upgraded to format {FORMAT_VERSION}, and its backup failed: "
            f"{str(error).rstrip('.')}. Mend that, or back it up yourself and create {own}."
        ) from None


def _move_graphs(database: Database) -> None:
    """All at once, and to names that the older release's running processes do not know."""
    if not (names := database.graphs_of_format_1()):
        return
    signpost = f"CYPHER version={FORMAT_VERSION} {queries.load('signpost')}"
    with database.reaching(), crash_points("move_graphs"):
        transaction = database.primary_of().client.pipeline()
        for name in names:
            transaction.renamenx(name, stored_name(name))
            transaction.execute_command("GRAPH.QUERY", name, signpost)
        transaction.execute()


def _convert(graph: Graph) -> None:
    for extent in graph.read("format2/extent"):
        for start in range(extent["first"], extent["last"] + 1, NODES_A_STEP):
            bounds = {"from": start, "until": start + NODES_A_STEP}
            graph.write("format2/tasks", **bounds)
            graph.write("format2/starts", **bounds)
            graph.write("format2/progress", version=1, **bounds)
            graph.read("merge_edges")
        graph.write("format2/progress", version=2, until=None)
