"""The calls that the proxy saw, and their timeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from urllib.parse import urlencode

from pytest_chaosdyn.api import Api

MOST_SHOWN = 60


@dataclass(frozen=True, repr=False)
class Call:
    """One HTTP request. It holds keys, but no other item data."""

    sequence: int
    time: float  # when it ended, in seconds since the epoch
    seconds: float
    operation: str
    tables: list[str]
    index: str | None
    keys: list[str]
    size: int  # entries sent
    unprocessed: int  # entries handed back
    status: int  # 0 for a dropped connection
    error: str | None
    throttle: str | None  # the reason
    attempt: int
    invocation: str  # the same for every attempt at one SDK call
    sdk: str
    fired: list[str]  # names of rules
    faults: list[str]  # kinds of scripted fault
    held: int  # writes kept from an index
    stale: int  # rows that a read saw as they used to be
    unmodelled: list[str]  # causes

    def __repr__(self) -> str:
        return f"<{self._request()} -> {self._reply()}>"

    def _request(self) -> str:
        words = [self.operation, "/".join(filter(None, (",".join(self.tables), self.index)))]
        words.append(f"x{self.size}" if self.size > 1 else "".join(map(repr, self.keys)))
        words.append(f"(attempt {self.attempt})" if self.attempt > 1 else "")
        return _printable(" ".join(filter(None, words)))

    def _reply(self) -> str:
        facts = [
            f"{self.status} {self.error or ''}".strip() if self.status else "connection dropped",
            self.throttle,
            self.unprocessed and f"{self.unprocessed} unprocessed",
            self.held and f"{self.held} held",
            self.stale and f"{self.stale} stale",
            *(f"not modelled: {cause}" for cause in self.unmodelled),
        ]
        return _printable(", ".join(fact for fact in facts if fact))


def fetch_calls(api: Api, rule: str = "") -> list[Call]:
    documents = api.call("GET", f"/api/calls?{urlencode({'rule': rule})}")["calls"]
    return [Call(*(document[field.name] for field in fields(Call))) for document in documents]


def timeline(calls: Sequence[Call], total: int) -> str:
    if not calls:
        return "No call came through the proxy. Other processes, and clients other than botocore's, need chaos.env."
    shown = calls[-MOST_SHOWN:]
    lines = [f"({total - len(shown):,} earlier calls left out)"] if total > len(shown) else []
    width = min(60, max(len(call._request()) for call in shown))
    for call in shown:
        rules = _printable(f"  [{', '.join(call.fired)}]") if call.fired else ""
        when = f"{call.sequence:>5} {(call.time - calls[0].time) * 1000:6.0f} ms"
        lines.append(f"{when}  {call._request():{width}}  {call._reply()}{rules}")
    return "\n".join(lines)


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)[1:-1]
