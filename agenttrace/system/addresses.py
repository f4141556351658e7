"""The addresses of the database and the broker: one server, its sentinels, or a cluster."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from agenttrace.errors import Refused

SENTINEL, CLUSTER = "sentinel", "cluster"
DEFAULT_PORTS = {SENTINEL: 26379, CLUSTER: 6379}
_OF_GROUP = re.compile(
    r"(?P<scheme>rediss?)\+(?P<kind>sentinel|cluster)://(?P<login>[^/?#]*@)?(?P<places>[^/?#@]*)"
    r"(?:/(?P<path>[^?#@]*))?(?:\?(?P<query>[^#@]*))?"
)
_PLACE = re.compile(r"(?:\[(?P<ip>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_HINT = "In a password, write / ? # as %2F %3F %23."


class Place(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Group:
    """Servers that are found by asking some of them."""

    kind: str
    scheme: str
    login: str
    """As it stands in an address, with its `@`."""
    places: tuple[Place, ...]
    name: str
    tls: dict[str, str]
    sentinel_password: str | None
    wait_for: int | None
    """How many replicas must have a write."""

    def url_of(self, place: Place) -> str:
        query = f"?{urlencode(self.tls)}" if self.tls else ""
        return f"{self.scheme}://{self.login}{place}{query}"

    @property
    def server_login(self) -> dict[str, str]:
        user, _, password = self.login.removesuffix("@").partition(":")
        return {k: unquote(v) for k, v in (("username", user), ("password", password)) if v}

    @property
    def sentinel_login(self) -> dict[str, str]:
        """With a user's name, a sentinel that has no password accepts any."""
        password = self.sentinel_password or self.server_login.get("password")
        return {"username": "default", "password": password} if password else {}


def group_in(url: str, variable: str = "It") -> Group | None:
    """None for the address of a single server."""
    if "+" not in url.partition("://")[0]:
        return None
    if not (parts := _OF_GROUP.fullmatch(url)):
        raise Refused(f"{variable} is no address. {_HINT}")
    kind, name = parts["kind"], unquote(parts["path"] or "").rstrip("/")
    places = tuple(dict.fromkeys(_place(p, kind, variable) for p in parts["places"].split(",")))
    if kind == SENTINEL and not re.fullmatch(r"[^\s/]+", name):
        raise Refused(f"{variable} must end in /NAME, which is what the sentinels monitor.")
    if kind == CLUSTER and name not in ("", "0"):
        raise Refused(f"{variable} names a cluster, so nothing follows its servers.")
    options = dict(parse_qsl(parts["query"] or "", keep_blank_values=True))
    known = ["wait_for", *(["sentinel_password"] if kind == SENTINEL else [])]
    known += _TLS_OPTIONS if parts["scheme"] == "rediss" else ()
    if unknown := sorted(options.keys() - known):
        raise Refused(f"{variable} has no option {unknown[0]!r}. It has: {', '.join(known)}.")
    wait_for = options.pop("wait_for", None)
    if wait_for is not None and not (wait_for.isdecimal() and int(wait_for)):
        raise Refused(f"In {variable}, wait_for must be a number from 1, not {wait_for!r}.")
    password, login = options.pop("sentinel_password", None), parts["login"] or ""
    count = int(wait_for) if wait_for else None
    return Group(kind, parts["scheme"], login, places, name, options, password, count)


def _place(written: str, kind: str, variable: str) -> Place:
    found = _PLACE.fullmatch(written.strip())
    if not (found and 0 < (port := int(found["port"] or DEFAULT_PORTS[kind])) < 1 << 16):
        # It is not quoted, since it may be a piece of a password.
        raise Refused(f"{variable} must list its servers as HOST:PORT,HOST:PORT. {_HINT}")
    return Place(found["ip"] or found["host"], port)


def checked_address(variable: str, url: str, kinds: Collection[str]) -> str:
    schemes = ["redis", "rediss", "unix", *(f"redis+{kind}" for kind in kinds)]
    if url.partition("://")[0].replace("rediss+", "redis+") not in schemes or "://" not in url:
        named = [f"{scheme}://" for scheme in schemes]
        raise Refused(f"{variable} must be a {', '.join(named[:-1])} or {named[-1]} address.")
    if group_in(url, variable):
        return url
    try:
        address = urlsplit(url)
        is_whole = address.port != 0 and "@" not in address.query + address.fragment
    except ValueError:
        is_whole = False
    if not is_whole:
        raise Refused(f"{variable} is no address. {_HINT}")
    return url


def without_password(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url).partition("?")[0]
