"""The command that opens the dashboard."""

import html
from typing import Annotated

from typer import Option

from agenttrace.cli.options import AsJson, Tools, connect
from agenttrace.cli.output import emit, say


def ui(
    browser: Annotated[bool, Option(help="Open it, or only print its address.")] = True,
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Open the dashboard, signed in."""
    address = connect(tools).ui()
    if as_json:
        emit({"url": address})
        return
    say(f"The dashboard is at this address, which signs in whoever has it:\n  {address}")
    if browser:
        _open(address)


def _open(address: str) -> None:
    """By way of a private file, since other users can read a browser's command line."""
    import webbrowser

    from agenttrace.deploy.local.home import Home, write_privately
    from agenttrace.system.settings import find_home

    (home := Home(find_home())).prepare()
    page = home.path / "dashboard.html"
    write_privately(page, f'<meta http-equiv="refresh" content="0;url={html.escape(address)}">')
    webbrowser.open(page.as_uri())
