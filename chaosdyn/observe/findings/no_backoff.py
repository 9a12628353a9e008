"""A call that was throttled or left unprocessed, and tried again at once, time after time."""

from typing import override

from chaosdyn.dynamo.actions import Outcome
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import NOT_THROTTLED, THROTTLED, UNPROCESSED, Checker, subject
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.gauges import Gauges
from chaosdyn.observe.trace import Trace

# Jitter makes a short wait likely enough, but not several in a row.
AT_ONCE = 0.015
RETRIES = 3
MOST_STREAKS = 5000


class NoBackoff(Checker):
    kind = "no_backoff"
    severity = "note"
    wakes_on = THROTTLED | UNPROCESSED

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._streaks = Memory[tuple[Trace, ...]](MOST_STREAKS, lambda s: self.doubt(s[-1].tables[0], "overflow"))

    @override
    def see(self, event: Event, trace: Trace) -> None:
        call, found = event.call, False
        for action in call.actions:
            if action.table is None:
                continue
            entry = subject(action, call)
            streak = self._streaks.pop(entry)
            streak = (*streak, trace) if streak and 0 <= trace.started - streak[-1].ended < AT_ONCE else (trace,)
            if len(streak) > RETRIES:
                if not found:
                    steps = [(streak[0], "was refused"), *((retry, "tried again at once") for retry in streak[1:])]
                    message = f"{RETRIES} retries in a row each came within {AT_ONCE * 1000:g} ms of the refusal."
                    self.find(action.table_name, action.index_name, Example(message, action.key, steps))
                found = True
            elif trace.outcome == "throttled" or action.outcome is Outcome.UNPROCESSED:
                self._streaks.put(entry, streak)
                self.wake_on(THROTTLED | NOT_THROTTLED)

    @override
    def inspect(self, gauges: Gauges, now: float) -> None:
        self._streaks.expire(lambda streak: now - streak[-1].ended > 1)
        if not self._streaks.entries:
            self.wake_on(THROTTLED | UNPROCESSED)
