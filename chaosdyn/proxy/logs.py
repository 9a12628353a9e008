"""Log lines: as text or JSON, and without secrets."""

import logging
import re
import sys
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import override

import orjson

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_RAW_BYTES = re.compile(r"""\b(bytearray\()?b['"].*|(?<=ClientHello: )[0-9a-f]+""", re.DOTALL)


def configure(level: str, as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if as_json else _Text())
    logging.basicConfig(level=max(logging.WARNING, logging.getLevelNamesMapping()[level]), handlers=[handler])
    logging.getLogger("chaosdyn").setLevel(level)


def _trace(record: logging.LogRecord) -> str:
    """Where it failed and how, but not the exception's message, which may quote an item."""
    if not record.exc_info or record.exc_info[0] is None:
        return ""
    return "".join(traceback.format_tb(record.exc_info[2])) + record.exc_info[0].__name__


class _Text(logging.Formatter):
    @override
    def format(self, record: logging.LogRecord) -> str:
        message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in record.getMessage())
        line = f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower()}: {message}"
        return f"{line}\n{_trace(record)}".rstrip("\n")


class _Json(logging.Formatter):
    @override
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if trace := _trace(record):
            line["trace"] = trace
        return orjson.dumps(line, default=str).decode()


def scrub_mitmproxy(secrets: Iterable[str]) -> None:
    """mitmproxy quotes the bytes of a request that it can't parse, tokens and all."""
    hidden = tuple(secrets)

    def scrub(record: logging.LogRecord) -> bool:
        message = _RAW_BYTES.sub("(withheld)", record.getMessage())
        for secret in hidden:
            message = message.replace(secret, "(withheld)")
        record.msg, record.args = message, None
        return True

    logging.getLogger("mitmproxy.proxy.server").addFilter(scrub)
