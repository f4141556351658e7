"""The addresses at which an outside service can send one run one signal, without a token."""

import base64
import hmac
import re
import secrets
from typing import NamedTuple

from agenttrace.errors import NotFound
from agenttrace.graph.store.tenant import Subject

ROUTE = "/signals/"
_PARTS = re.compile(
    r"([a-z0-9_-]{1,64})\.([0-9a-f]{24})\.([\w-]{2,1100})\.([0-9a-f]{48})", re.ASCII
)


class Address(NamedTuple):
    tenant: str
    run_key: str
    name: str
    """In Base64."""
    proof: str

    @classmethod
    def read(cls, text: str) -> "Address":
        if not (parts := _PARTS.fullmatch(text)):
            raise unknown_address()
        return cls(*parts.groups())


def unknown_address() -> NotFound:
    """The same for every cause, so that a stranger learns nothing."""
    return NotFound("There is no such address.")


class Addresses(Subject):
    def path(self, run_key: str, name: str) -> str:
        """The same for the run's whole life."""
        [row] = self.graph.write("address_secret", run=run_key, secret=secrets.token_hex(32))
        written = base64.urlsafe_b64encode(name.encode()).decode().rstrip("=")
        return f"{ROUTE}{self.graph.tenant}.{run_key}.{written}.{_proof(row['secret'], written)}"

    def open(self, address: Address) -> tuple[str, str]:
        """The id of the run, or of the last that has taken it over, and the signal's name."""
        for row in self.graph.read("addressed_run", run=address.run_key):
            if hmac.compare_digest(address.proof, _proof(row["secret"], address.name)):
                run = self.graph.listed_run(row["id"])
                while (later := run.successor and self.graph.find_run(run.successor)) and (
                    later.is_active and later.source == run.id
                ):
                    run = later
                return run.id, base64.urlsafe_b64decode(address.name + "==").decode()
        raise unknown_address()


def _proof(secret: str, name: str) -> str:
    return hmac.digest(secret.encode(), name.encode(), "sha256")[:24].hex()
