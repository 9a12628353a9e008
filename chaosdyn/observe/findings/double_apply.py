"""An update that is not idempotent, and that the backend carried out twice.

Only the SDK's invocation id proves that two requests were one call. An app that repeats a lost write by itself
looks just like one that means to add 1 again, so that is only a note.
"""

from typing import NamedTuple, override

import orjson

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import MAY_BE_APPLIED, UPDATED, Checker
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.trace import Trace

RETRIED_WITHIN = 60.0
MOST_LOST = 10_000
MOST_ANSWERED = 5000


class Sent(NamedTuple):
    table: str
    trace: Trace
    certain: bool  # that it was applied


class DoubleApply(Checker):
    kind = "double_apply"
    severity = "failure"
    wakes_on = UPDATED

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._now = 0.0
        self._lost = Memory[Sent](MOST_LOST, self._on_forget)
        # A reply is also lost if it comes after the SDK has stopped waiting, which we don't get to see.
        self._answered = Memory[Sent](MOST_ANSWERED)
        self._lost_by_item = Memory[tuple[Trace, int]](MOST_LOST)

    @override
    def see(self, event: Event, trace: Trace) -> None:
        self._now = trace.ended
        for action in event.call.actions:
            if action.table is None or action.kind is not Kind.UPDATE or action.outcome not in MAY_BE_APPLIED:
                continue
            if not event.replayed:
                self._see_update(action, trace)
            elif trace.status == 200:
                # The app has its answer now, so the next such update is a new one.
                self._lost_by_item.pop((action.table.identity, action.key))

    def _see_update(self, action: Action, trace: Trace) -> None:
        assert action.table is not None
        item, lost = (action.table.identity, action.key), trace.status != 200
        sent, first = Sent(action.table_name, trace, action.outcome is Outcome.DONE), None
        if invocation := trace.caller.invocation:
            call = invocation, item
            first = self._lost.pop(call) or self._answered.pop(call)
            keep = first if first is not None and first.certain and not sent.certain else sent
            (self._lost if lost else self._answered).put(call, keep)
        if first is not None and first.trace.caller.attempt != trace.caller.attempt:
            self._judge_retry(action, first, sent)
            self._lost_by_item.pop(item)
        elif sent.certain and (earlier := self._lost_by_item.get(item)) and earlier[1] == _fingerprint(action):
            self._lost_by_item.pop(item)
            self._note_repeat(action, earlier[0], trace)
        if lost and sent.certain:
            self._lost_by_item.put(item, (trace, _fingerprint(action)))

    def _judge_retry(self, action: Action, *attempts: Sent) -> None:
        if not self._piles_up(action):
            return
        if all(attempt.certain for attempt in attempts):
            first, second = sorted((attempt.trace for attempt in attempts), key=lambda trace: trace.caller.attempt)
            why = "came too late" if first.status == 200 else "was lost"
            steps = [(first, f"was applied, but its reply {why}"), (second, "was the SDK's retry, and was applied too")]
            message = "One call of the app's changed this item twice, as its update builds on the value before."
            self.find(action.table_name, None, Example(message, action.key, steps))
        elif action.write().condition is None:
            self.doubt(action.table_name, "unknown_outcome")

    def _note_repeat(self, action: Action, lost: Trace, trace: Trace) -> None:
        if 0 <= trace.started - lost.ended < RETRIED_WITHIN and self._piles_up(action):
            steps = [(lost, "was applied, but its reply was lost"), (trace, "was the same update, and was applied too")]
            message = "If the second call was the app's own retry of the first, this item was changed twice."
            self.find(action.table_name, None, Example(message, action.key, steps), proven=False)

    def _piles_up(self, action: Action) -> bool:
        try:
            return not action.write().idempotent and not (action.has_images and action.after == action.before)
        except Unmodelled:
            self.doubt(action.table_name, "unreadable_call")
            return False

    def _on_forget(self, sent: Sent) -> None:
        if self._now - sent.trace.ended < RETRIED_WITHIN:
            self.doubt(sent.table, "overflow")


def _fingerprint(action: Action) -> int:
    return hash(orjson.dumps(action.statement or action.params))
