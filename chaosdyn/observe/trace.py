"""What is kept of a call once it has ended: names and keys, but no body and no item."""

from collections.abc import Callable
from typing import get_args

from chaosdyn.dynamo.actions import Outcome
from chaosdyn.dynamo.throttling import ThrottleException
from chaosdyn.dynamo.values import Json, Key
from chaosdyn.engine.events import Event

LONGEST_NAME = 255
MOST_KEYS = 25

_UNPROCESSED = Outcome.UNPROCESSED
_OUTCOME_OF_ERROR: dict[str | None, str] = dict.fromkeys(get_args(ThrottleException.__value__), "throttled") | {
    "ConditionalCheckFailedException": "condition_failed",
    "DuplicateItemException": "condition_failed",
    "TransactionCanceledException": "cancelled",
}


class Trace:
    __slots__ = (
        *("sequence", "started", "ended", "operation", "caller", "size", "tables", "index", "keys"),
        *("status", "outcome", "error", "throttle", "unprocessed", "stale", "held"),
        *("matched", "fired", "faults", "unmodelled"),
    )

    def __init__(self, event: Event, now: float) -> None:
        call, status = event.call, event.reply.status
        self.sequence = event.sequence
        self.started = now - event.seconds
        self.ended = now
        self.operation = call.operation
        self.caller = call.caller
        self.size = len(call.actions)
        self.status = status
        self.matched = event.matched
        self.fired = event.fired
        self.faults = event.faults
        self.unmodelled = event.unmodelled
        self.tables: tuple[str, ...] = ()
        self.index: str | None = None
        self.keys: tuple[Key, ...] = ()  # the first MOST_KEYS, where the table's schema was known
        self.throttle: str | None = None  # the reason
        self.unprocessed = self.stale = self.held = 0  # entries, rows and writes
        for action in call.actions:
            if (table := action.table_name[:LONGEST_NAME]) not in self.tables:
                self.tables += (table,)
            if action.index_name is not None:
                self.index = action.index_name[:LONGEST_NAME]
            if action.table is not None:
                if action.key is not None and len(self.keys) < MOST_KEYS:
                    self.keys += (action.key,)
                if action.throttle is not None:
                    self.throttle = action.throttle.reason
                elif action.lag:
                    self.held += 1
                elif action.stale:
                    self.stale += len(action.stale)
            # Without a 200, the caller never got the list of what was left.
            if action.outcome is _UNPROCESSED and status == 200:
                self.unprocessed += 1
        self.error = None if status == 200 else event.reply.error_code()
        if status == 200:
            self.outcome = "partial" if self.unprocessed else "ok"  # as the caller saw it
        elif self.throttle and self.error == "TransactionCanceledException":
            self.outcome = "throttled"
        else:
            self.outcome = _OUTCOME_OF_ERROR.get(self.error) or _outcome_of_status(status)

    def document(self, key_label: Callable[[Key], str]) -> Json:
        return {
            "sequence": self.sequence,
            "time": self.ended,
            "seconds": self.ended - self.started,
            "operation": self.operation[:LONGEST_NAME],
            "tables": list(self.tables),
            "index": self.index,
            "keys": [key_label(key) for key in self.keys],
            "size": self.size,
            "unprocessed": self.unprocessed,
            "status": self.status,
            "outcome": self.outcome,
            "error": self.error,
            "throttle": self.throttle,
            "attempt": self.caller.attempt,
            "invocation": self.caller.invocation,
            "sdk": self.caller.sdk,
            "client": self.caller.client,
            "matched": list(self.matched),
            "fired": list(self.fired),
            "faults": list(self.faults),
            "held": self.held,
            "stale": self.stale,
            "unmodelled": [cause for _, cause in self.unmodelled],
        }


def _outcome_of_status(status: int) -> str:
    if status == 0:
        return "dropped"
    return "server_error" if status >= 500 else "client_error"
