"""Addresses and connections, for the client and the webhook."""

import http.client
from urllib.parse import SplitResult, urlsplit


def web_address(url: str) -> SplitResult | None:
    """None unless it is a whole http:// or https:// address."""
    try:
        address = urlsplit(url)
        is_whole = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        return None
    return address if is_whole else None


def connection_to(address: SplitResult, timeout: float) -> http.client.HTTPConnection:
    kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    return kind(address.netloc, timeout=timeout)
