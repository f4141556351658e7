"""Keys for the indexes. Users' text is hashed, because an index on free text gives wrong rows."""

import hashlib
import json
import os
import re
from typing import Any


def key_of(*parts: str, size: int = 12) -> str:
    joined = "\0".join(parts).encode(errors="surrogatepass")
    return hashlib.blake2b(joined, digest_size=size).hexdigest()


def new_id() -> str:
    """Callers make the ids, so that a write whose reply was lost can be recognised."""
    return os.urandom(12).hex()


def new_lease_id(worker: str) -> str:
    """It shows whose it is, so that a claim need not store that."""
    return key_of(worker, size=4) + os.urandom(8).hex()


def is_lease_of(worker: str, lease_id: str) -> bool:
    return lease_id.startswith(key_of(worker, size=4))


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def new_run_id(plan_name: str) -> str:
    words = re.findall(r"[^\W_]+", plan_name.lower())
    return f"{'-'.join(words)[:40].rstrip('-') or 'run'}-{new_id()[:10]}"
