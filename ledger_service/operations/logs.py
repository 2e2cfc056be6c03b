"""The server's log: one JSON object a line, on standard error, with nothing that a caller wrote."""

import logging
import os
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from ledger_core.errors import place_of
from ledger_service.problems import log

_STANDARD_ERROR = 2


def write_line(level: str, event: str, **fields: object) -> None:
    """One write for each line, so that those of several processes never mix."""
    line = {"time": datetime.now(UTC), "level": level, "event": event, "process": os.getpid()}
    with suppress(OSError):  # a full disk must not stop a withdrawal
        os.write(_STANDARD_ERROR, msgspec.json.encode(line | fields) + b"\n")


class _JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = record.levelname.lower()
        if record.name == log.name:
            write_line(level, record.getMessage())
            return
        # A library's message may quote a request, so only its place is kept.
        fields = {"library": record.name, "place": f"{record.module}:{record.lineno}"}
        if record.exc_info and record.exc_info[1]:
            fields["fault"] = place_of(record.exc_info[1])
        write_line(level, "a library has logged a message", **fields)


def log_as_json() -> None:
    logging.basicConfig(handlers=[_JsonLines()], force=True)
    logging.captureWarnings(True)
