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
    """One is made for every call, so whatever is rare has its default on the class."""

    tables: tuple[str, ...] = ()
    index: str | None = None
    keys: tuple[Key, ...] = ()  # the first MOST_KEYS, where the table's schema was known
    outcome = "ok"  # as the caller saw it
    error: str | None = None
    throttle: str | None = None  # the reason
    unprocessed = 0
    stale = 0  # rows
    held = 0  # writes

    def __init__(self, event: Event, now: float) -> None:
        call, reply = event.call, event.reply
        self.sequence = event.sequence
        self.started = now - event.seconds
        self.ended = now
        self.operation = call.operation
        self.caller = call.caller
        self.size = len(call.actions)
        self.status = reply.status
        self.matched = event.matched
        self.fired = event.fired
        self.faults = event.faults
        self.unmodelled = event.unmodelled
        for action in call.actions:
            if (table := action.table_name[:LONGEST_NAME]) not in self.tables:
                self.tables += (table,)
            if action.index_name is not None:
                self.index = action.index_name[:LONGEST_NAME]
            if action.key is not None and len(self.keys) < MOST_KEYS:
                self.keys += (action.key,)
            if action.throttle is not None:
                self.throttle = action.throttle.reason
            if action.outcome is _UNPROCESSED:
                self.unprocessed += 1
            if action.stale:
                self.stale += len(action.stale)
            if action.lag:
                self.held += 1
        if reply.status != 200:
            self.unprocessed = 0  # whatever the reply was going to say, the caller didn't get it
            self.error = reply.error_code()
            self.outcome = _OUTCOME_OF_ERROR.get(self.error) or _outcome_of_status(reply.status)
        elif self.unprocessed:
            self.outcome = "partial"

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
