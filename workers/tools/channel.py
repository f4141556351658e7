"""Carries a tool host's words to its slot, and the answers to its requests."""

import os
import pickle
import socket
from multiprocessing.connection import Connection
from typing import Any

from agenttrace.tools.protocol import Ended, Request

_LENGTH_BYTES = 8


def tell(channel: Connection, message: object) -> None:
    data = pickle.dumps(message)
    rest = memoryview(len(data).to_bytes(_LENGTH_BYTES) + data)
    while rest:
        rest = rest[os.write(channel.fileno(), rest) :]


class HostChannel(Connection):
    """It reads all that has come, which may be the answers of many calls."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self.unheard = bytearray()

    def hear(self) -> Any:
        message = pickle.loads(self._take(int.from_bytes(self._take(_LENGTH_BYTES))))
        if type(message) is tuple:  # which is several times quicker to send
            return Request(*message) if len(message) == len(Request._fields) else Ended(*message)
        return message

    def _take(self, size: int) -> bytearray:
        while len(self.unheard) < size:
            if not (more := os.read(self.fileno(), 1 << 16)):
                raise EOFError
            self.unheard += more
        taken = self.unheard[:size]
        del self.unheard[:size]
        return taken


def channel_pair() -> tuple[HostChannel, socket.socket]:
    ours, theirs = socket.socketpair()
    return HostChannel(ours.detach()), theirs
