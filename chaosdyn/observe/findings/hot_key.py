"""One partition key that takes much of a table's or an index's capacity, while a partition is near its limit."""

from typing import override

from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import THROTTLED, UNPROCESSED, Checker
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.gauges import Gauges
from chaosdyn.observe.trace import Trace

HOT_LOAD = 0.8
HOT_SHARE = 0.25
REPEAT_AFTER = 60.0
MOST_RESOURCES = 1000


class HotKey(Checker):
    kind = "hot_key"
    severity = "note"
    wakes_on = THROTTLED | UNPROCESSED

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._throttled: dict[tuple[str, str], Trace] = {}  # in this tick
        self._noted_at = Memory[float](MOST_RESOURCES)

    @override
    def see(self, event: Event, trace: Trace) -> None:
        if trace.faults:
            return
        for action in event.call.actions:
            if action.throttle is not None and "KeyRange" in action.throttle.reason:
                self._throttled[action.table_name, action.throttle.index or ""] = trace

    @override
    def inspect(self, gauges: Gauges, now: float) -> None:
        for view, resource in gauges.items():
            throttled = self._throttled.get(view)
            if resource.hottest_key is None or now - self._noted_at.get(view, 0.0) < REPEAT_AFTER:
                continue
            key, share = resource.hottest_key
            if share >= HOT_SHARE and (throttled or max(resource.loads.values(), default=0.0) >= HOT_LOAD):
                self._noted_at.put(view, now)
                state = "was throttling" if throttled else "was near its limit"
                message = f"This partition key had taken {share:.0%} of all capacity units, and a partition {state}."
                steps = [(throttled, f"was throttled: {throttled.throttle}")] if throttled else []
                self.find(*view, Example(message, key, steps))
        self._throttled.clear()
