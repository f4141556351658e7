"""What commands ask of the supervisor, and what it answers: one line of JSON each way."""

import json
import socket
from dataclasses import dataclass, field
from typing import Any

from agenttrace.deploy.local.home import Home
from agenttrace.system.refused_sockets import SocketRefused

ANSWER_SECONDS = 30


@dataclass
class Wish:
    """An empty wish asks for the database and the API, which is all that reading needs."""

    work: bool = False
    """Also the broker, the coordinator and the three pools."""
    standing: bool = False
    """Stay until `down`."""
    may_restart: bool = False
    """Replace idle workers whose environment or tools are not the caller's."""
    later: bool = False
    """Only note this wish, for a dashboard that may make work due."""
    wake: bool = False
    """Grant the wish that was noted, unless there are workers already."""
    flower: bool | None = None
    replicas: int | None = None
    environment: dict[str, str] = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    pools: list[str] = field(default_factory=list)
    since_ns: int = 0
    """When the caller began to wait. What failed before that may have been mended."""
    down_within: float | None = None


@dataclass
class Answer:
    api_url: str
    starting: list[str]
    """The roles that are not ready yet."""
    failure: str = ""
    is_refusal: bool = False
    notice: str = ""


def send(connection: socket.socket, message: Wish | Answer) -> None:
    said = {name: value for name, value in vars(message).items() if value is not None}
    connection.sendall(json.dumps(said).encode() + b"\n")


def receive(connection: socket.socket) -> dict[str, Any]:
    with connection.makefile("rb") as stream:
        return dict(json.loads(stream.readline()))


def is_listening(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(home.socket("supervisor")) == 0


def ask(home: Home, wish: Wish) -> Answer | None:
    """None if no supervisor is there, or if it is leaving."""
    if not home.has_own_sockets():
        return None
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            connection.connect(home.socket("supervisor"))
            send(connection, wish)
            return Answer(**receive(connection))
    except (FileNotFoundError, ConnectionError, ValueError):
        return None
    except PermissionError as error:
        raise SocketRefused(error.strerror) from None
