"""What checkers have in common."""

from collections.abc import Hashable
from typing import ClassVar

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.calls import Call
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.gauges import Gauges
from chaosdyn.observe.trace import Trace
from chaosdyn.policy.expect import FindingKind, Severity

# Signals: what a call had in it. Plain bits, as they are tested several times for every call.
ANY = 1 << 0
THROTTLED = 1 << 1  # as a whole, and not in a storm
NOT_THROTTLED = 1 << 2
APPLIED = 1 << 3  # a write that was, or may have been, carried out
UPDATED = 1 << 4  # the same, for an Update
PAGE = 1 << 5  # an answered Query or Scan
UNPROCESSED = 1 << 6
HELD = 1 << 7
STALE = 1 << 8
RETRIED = 1 << 9  # a batch, on an SDK's later attempt
UNREADABLE = 1 << 10  # the backend accepted what we could not decode
GOT = 1 << 11  # an answered get, of a table whose schema is known

MAY_BE_APPLIED = (Outcome.DONE, Outcome.UNKNOWN)


class Checker:
    """Sees only the calls that have one of the signals in `wakes_on`, which it may change with `wake_on`.

    Calls come in the order that they ended, which for calls that overlap need not be the order that the
    backend applied them in.
    """

    kind: ClassVar[FindingKind]
    severity: ClassVar[Severity]
    wakes_on = 0

    def __init__(self, docket: Docket) -> None:
        self.docket = docket

    def see(self, event: Event, trace: Trace) -> None:
        raise NotImplementedError

    def follow_policy(self) -> None:
        """Called when a new policy has taken effect."""

    def inspect(self, gauges: Gauges, now: float) -> None:
        """Called once a tick."""

    def wake_on(self, signals: int) -> None:
        if signals != self.wakes_on:
            self.wakes_on = signals
            self.docket.rerouted = True

    def find(self, table: str, index: str | None, example: Example, *, proven: bool = True) -> None:
        self.docket.file(self.docket.series(self.kind, self.severity if proven else "note", table, index), example)

    def doubt(self, table: str, cause: str) -> None:
        """Something may have been missed. That makes a run inconclusive only if it would have been a failure."""
        if self.docket.rulebook.policy.expect.severity(self.kind, table, self.severity) == "failure":
            self.docket.doubt(self.kind, table, cause)


def subject(action: Action, call: Call) -> Hashable:
    """The same for a bound action and for any other try at it, also in another call or with a newer value."""
    assert action.table is not None
    return action.table.identity, action.key or hash(call.body), action.kind.changes_item
