"""Entries that came back unprocessed, and that nobody sent again.

Any later try at the same key clears an entry: in another batch, as a single call or a statement, with a newer
value, and whatever its outcome, since an error reaches the app where an unprocessed entry need not.
"""

from typing import override

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.calls import Shape
from chaosdyn.dynamo.values import Key
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import ANY, RETRIED, UNPROCESSED, subject
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.findings.suspicion import SuspiciousChecker
from chaosdyn.observe.trace import Trace

MOST_RETRIED = 2000
MOST_CITED = 4

# The key, the last few calls that handed it back, and how many did.
type Evidence = tuple[Key | None, tuple[Trace, ...], int]


class DroppedUnprocessed(SuspiciousChecker[Evidence]):
    kind = "dropped_unprocessed"
    severity = "failure"
    wakes_on = UNPROCESSED | RETRIED

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._last_attempts = Memory[int](MOST_RETRIED)

    @override
    def see(self, event: Event, trace: Trace) -> None:
        call, caller = event.call, trace.caller
        # An SDK that timed out and tried again never saw this reply.
        heard = trace.unprocessed and self._last_attempts.get(caller.invocation, 0) <= caller.attempt
        if call.shape is Shape.BATCH and caller.attempt > 1 and caller.invocation:
            self._last_attempts.put(caller.invocation, caller.attempt)
        if self.suspects:
            self.heed_unreadable(event)
        for action in call.actions:
            if action.table is None:
                if action.outcome is Outcome.UNPROCESSED and self.docket.rulebook.for_table(action.table_name):
                    self.doubt(action.table_name, "unreadable_call")
            elif heard and action.outcome is Outcome.UNPROCESSED:
                self._hand_back(action, event, trace)
            elif self.suspects:
                self.clear(subject(action, call))
        self.wake_on(ANY if self.suspects else UNPROCESSED | RETRIED)

    def _hand_back(self, action: Action, event: Event, trace: Trace) -> None:
        entry = subject(action, event.call)
        _, earlier, sends = self.clear(entry) or (None, (), 0)
        evidence = action.key, (*earlier, trace)[-MOST_CITED:], sends + 1
        self.suspect(entry, action.table_name, None, evidence, trace.ended)

    @override
    def explain(self, evidence: Evidence) -> Example:
        key, traces, sends = evidence
        message = "This entry came back unprocessed in a successful reply, and was never sent again."
        if sends > 1:
            message = f"This entry came back unprocessed {sends} times, and then was not sent again."
        return Example(message, key, [(trace, "handed it back") for trace in traces])
