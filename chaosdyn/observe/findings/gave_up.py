"""A throttled call that was not tried again."""

from typing import override

from chaosdyn.dynamo.values import Key
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import ANY, THROTTLED, subject
from chaosdyn.observe.findings.docket import Example
from chaosdyn.observe.findings.suspicion import SuspiciousChecker
from chaosdyn.observe.trace import Trace


class GaveUp(SuspiciousChecker[tuple[Key | None, Trace]]):
    kind = "gave_up"
    severity = "note"
    wakes_on = THROTTLED

    @override
    def see(self, event: Event, trace: Trace) -> None:
        call, opens = event.call, trace.outcome == "throttled" and not self.docket.storm
        if trace.unmodelled:
            self.heed_unreadable(event)
        for action in call.actions:
            if action.table is not None:
                if (entry := subject(action, call)) in self.suspects:
                    self.clear(entry)
                if opens:
                    self.suspect(entry, action.table_name, action.index_name, (action.key, trace), trace.ended)
        if opens or not self.suspects:
            self.wake_on(ANY if self.suspects else THROTTLED)

    @override
    def explain(self, evidence: tuple[Key | None, Trace]) -> Example:
        key, trace = evidence
        attempt = trace.caller.attempt
        message = "This was throttled" + (f" on attempt {attempt}" if attempt > 1 else "") + ", and not tried again."
        return Example(message, key, [(trace, f"was throttled: {trace.throttle or trace.error}")])
