"""A read that missed a write which the same client had just made."""

from typing import override

from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import HELD, STALE, Checker
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.trace import Trace

READ_WITHIN = 5.0
MOST_WRITES = 5000


class ReadYourWrite(Checker):
    kind = "read_your_write"
    severity = "note"
    wakes_on = HELD | STALE

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._writes = Memory[Trace](MOST_WRITES, self._on_forget)
        self._now = 0.0

    @override
    def see(self, event: Event, trace: Trace) -> None:
        self._now, client = trace.ended, trace.caller.client
        for action in event.call.actions:
            if action.table is None:
                continue
            if action.lag:
                self._writes.put((action.table.identity, action.key, client), trace)
            for row in action.stale or ():
                write = self._writes.pop((action.table.identity, row.key, client))
                if write is not None and 0 <= trace.started - write.ended <= READ_WITHIN:
                    got = "did not find it" if row.served is None else "got it as it was before"
                    message = f"The {'index' if action.index else 'table'} had yet to show a write to this item."
                    example = Example(message, row.key, [(write, "wrote the item"), (trace, got)])
                    self.find(action.table_name, action.index_name, example)

    def _on_forget(self, write: Trace) -> None:
        if self._now - write.ended <= READ_WITHIN:
            self.doubt(write.tables[0], "overflow")
