"""An empty page whose cursor was never followed."""

import re
from collections.abc import Hashable
from typing import override

from chaosdyn.dynamo.actions import Action
from chaosdyn.dynamo.values import Json
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import ANY, PAGE
from chaosdyn.observe.findings.docket import Example
from chaosdyn.observe.findings.suspicion import SuspiciousChecker
from chaosdyn.observe.trace import Trace

# Spares decoding the pages that have items. The longest cursor is well within this size.
_LARGEST_EMPTY_PAGE = 32 * 1024
_EMPTY = re.compile(rb'"Items": ?\[\]')


class StoppedAtEmptyPage(SuspiciousChecker[Trace]):
    kind = "stopped_at_empty_page"
    severity = "note"
    wakes_on = PAGE

    @override
    def see(self, event: Event, trace: Trace) -> None:
        actions, reply = event.call.actions, event.reply
        self.heed_unreadable(event)
        if len(actions) != 1 or not (action := actions[0]).kind.is_paged or action.table is None:
            return
        if self.suspects:
            self.clear(_position(action, event.call.params, "ExclusiveStartKey"))
        if trace.status == 200 and len(reply.body) < _LARGEST_EMPTY_PAGE and _EMPTY.search(reply.body):
            page = reply.payload()
            if not page.get("Items") and (position := _position(action, page, "LastEvaluatedKey")) is not None:
                self.clear(position)
                self.suspect(position, action.table_name, action.index_name, trace, trace.ended)
        self.wake_on(ANY if self.suspects else PAGE)

    @override
    def explain(self, evidence: Trace) -> Example:
        message = "Nothing asked for the page after this one, so any items there were missed."
        return Example(message, None, [(evidence, "returned no items, and a cursor")])


def _position(action: Action, holder: Json, member: str) -> Hashable | None:
    assert action.table is not None
    cursor = str(holder.get("NextToken") or "") or action.table.keys.key_of(holder.get(member))
    return None if cursor is None else (action.table.identity, action.index_name, cursor)
