"""What `ps` says of a local fleet."""

from agenttrace.deploy.local.children import recorded
from agenttrace.deploy.local.home import FLOWER_USER, Home
from agenttrace.deploy.local.replication import Replication
from agenttrace.views.fleet import LocalFleetView, ProcessView


def list_processes(home: Home) -> LocalFleetView:
    replication = Replication.of(home)
    processes = [
        ProcessView(
            **vars(child.service)
            | ({"role": replication.role_now(child.service)} if replication else {}),
            pid=child.process.pid,
            draining=child.draining_since is not None,
        )
        for child in recorded(home)
    ]
    has_api = any(process.role in ("supervisor", "api") for process in processes)
    view = LocalFleetView(
        api_url=home.api_url.read_text() if has_api else None, processes=processes
    )
    if any(process.role == "flower" for process in processes):
        view.flower_url = home.flower_address()
        view.flower_login = f"{FLOWER_USER}:{home.flower_password()}"
    return view
