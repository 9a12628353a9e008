"""Entries that came back unprocessed, and that nobody sent again.

Any later try at the same key clears an entry: in another batch, as a single call or a statement, with a newer
value, and whatever its outcome, since an error reaches the app where an unprocessed entry need not.

An app that resent an entry twice or more has a loop with a limit. Whether it then raised an error or lost the entry
is not in the traffic, so that is a note.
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
SENDS_OF_A_LOOP = 3

# The key, the last few calls that handed it back, and how often the app has sent it.
type Evidence = tuple[Key | None, tuple[Trace, ...], int]


class DroppedUnprocessed(SuspiciousChecker[Evidence]):
    kind = "dropped_unprocessed"
    severity = "failure"
    wakes_on = UNPROCESSED | RETRIED

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._last_attempts = Memory[int](MOST_RETRIED)
        self._interrupted = Memory[Evidence](MOST_RETRIED)  # entries whose resend got an error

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
            elif self.suspects and (cleared := self.clear(entry := subject(action, call))) and trace.status != 200:
                key, traces, sends = cleared
                self._interrupted.put(entry, (key, traces, sends + 1))
        self.wake_on(ANY if self.suspects else UNPROCESSED | RETRIED)

    def _hand_back(self, action: Action, event: Event, trace: Trace) -> None:
        entry = subject(action, event.call)
        interrupted = self._interrupted.pop(entry)
        if interrupted is not None and trace.started - interrupted[1][-1].ended > self.grace():
            interrupted = None
        _, earlier, sends = self.clear(entry) or interrupted or (None, (), 0)
        # The SDK's own retry after an error is no further send of the app's.
        sends += not (interrupted and trace.caller.attempt > 1)
        evidence = action.key, (*earlier, trace)[-MOST_CITED:], sends
        self.suspect(entry, action.table_name, None, evidence, trace.ended, proven=sends < SENDS_OF_A_LOOP)

    @override
    def explain(self, evidence: Evidence) -> Example:
        key, traces, sends = evidence
        message = "This entry came back unprocessed in a successful reply, and was never sent again."
        if sends >= SENDS_OF_A_LOOP:
            message = f"The app gave up on this entry after {sends} tries. It is lost, unless the app reported that."
        elif sends > 1:
            message = "This entry was resent once, came back unprocessed again, and was not sent a third time."
        return Example(message, key, [(trace, "handed it back") for trace in traces])
