"""One partition key that takes much of a table's or an index's capacity, while calls wait or are throttled."""

from typing import override

from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import HELD, THROTTLED, UNPROCESSED, Checker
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
    wakes_on = THROTTLED | UNPROCESSED | HELD

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._suffered: dict[tuple[str, str], Trace] = {}  # in this tick, by table and index
        self._noted_at = Memory[float](MOST_RESOURCES)

    @override
    def see(self, event: Event, trace: Trace) -> None:
        for action in event.call.actions:
            if action.throttle is not None and not trace.faults:
                self._suffered[action.table_name, action.throttle.index or ""] = trace
            elif action.visible_at:
                for index in action.visible_at:
                    self._suffered.setdefault((action.table_name, index), trace)

    @override
    def inspect(self, gauges: Gauges, now: float) -> None:
        for view, trace in self._suffered.items():
            resource = gauges.get(view)
            if resource is None or resource.hottest_key is None or now - self._noted_at.get(view, 0.0) < REPEAT_AFTER:
                continue
            key, share = resource.hottest_key
            is_hot = "KeyRange" in (trace.throttle or "") or max(resource.loads.values(), default=0.0) >= HOT_LOAD
            if is_hot and share >= HOT_SHARE:
                self._noted_at.put(view, now)
                message = f"This partition key had taken {share:.0%} of the capacity units used."
                role = f"was throttled: {trace.throttle}" if trace.throttle else "had to wait in the index's queue"
                self.find(*view, Example(message, key, [(trace, role)]))
        self._suffered.clear()
