"""A throttled call that was not tried again."""

from typing import override

from chaosdyn.dynamo.values import Key
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import NOT_THROTTLED, THROTTLED, subject
from chaosdyn.observe.findings.docket import Example
from chaosdyn.observe.findings.suspicion import SuspiciousChecker
from chaosdyn.observe.trace import Trace


class GaveUp(SuspiciousChecker[tuple[Key | None, Trace]]):
    kind = "gave_up"
    severity = "note"
    wakes_on = THROTTLED

    @override
    def see(self, event: Event, trace: Trace) -> None:
        call, opens = event.call, trace.outcome == "throttled"
        if trace.status == 200:
            self.heed_unreadable(event)
        for action in call.actions:
            if action.table is not None:
                self.clear(entry := subject(action, call))
                if opens:
                    self.suspect(entry, action.table_name, action.index_name, (action.key, trace), trace.ended)
        self.wake_on(THROTTLED | NOT_THROTTLED if self.suspects else THROTTLED)

    @override
    def explain(self, evidence: tuple[Key | None, Trace]) -> Example:
        key, trace = evidence
        attempt = trace.caller.attempt
        message = "This was throttled" + (f" on attempt {attempt}" if attempt > 1 else "") + ", and not tried again."
        return Example(message, key, [(trace, f"was throttled: {trace.throttle or trace.error}")])
