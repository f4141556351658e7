"""The roles' own logs: a line of text, or of JSON, with the run, task and attempt as fields."""

import json
import logging
import os
from datetime import UTC, datetime

from agenttrace.errors import Refused

FIELDS = ("tenant", "run", "task", "attempt")


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: getattr(record, name) for name in FIELDS if hasattr(record, name)}


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        return super().formatMessage(record) + fields


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": super().format(record),
        }
        return json.dumps(line | _fields(record))


def set_up_logging() -> None:
    formatters = {
        "text": _Text("%(asctime)s %(levelname)s [%(process)d] %(message)s"),
        "json": _Json(),
    }
    if (name := os.environ.get("AGENTTRACE_LOG_FORMAT") or "text") not in formatters:
        raise Refused(f"AGENTTRACE_LOG_FORMAT must be text or json, not {name!r}.")
    (handler := logging.StreamHandler()).setFormatter(formatters[name])
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("agenttrace").setLevel(logging.INFO)
