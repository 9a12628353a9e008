"""An unconditional write that put back values from a stale read.

A value counts only if it was out of date when read, and the write then replaced a different one with it. Even
so a writer may choose that value by itself, as when a job goes from idle to busy and back while some list shows it
idle. So a failure needs the shape of read, edit and save, and no sign that the writer knew better.
"""

import re
from dataclasses import dataclass
from typing import override

from chaosdyn.dynamo.actions import Action, Outcome, StaleRow
from chaosdyn.dynamo.expressions.data import Datum, datum
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Value, scalar_text
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import ANY, GOT, HELD, STALE, Checker
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.gauges import Gauges
from chaosdyn.observe.trace import LONGEST_NAME, Trace

WRITTEN_WITHIN = 60.0
MOST_WEIGHT = 300_000  # in attributes, with ROW_WEIGHT more for each row
ROW_WEIGHT = 10
MOST_VERSIONS = 3
MOST_NAMED = 5
MOST_READS = 5000

_ONE_ROW = re.compile(rb'"Count": ?1\b')


@dataclass(slots=True)
class Seen:
    """A stale row as the app got it. Values are kept as hashes."""

    table: str
    trace: Trace
    values: dict[str, int]  # the table's key left out
    outdated: tuple[str, ...] | None  # the attributes that differed. None if the fresh row was not on the page
    question: int  # the same for a repeat of the read
    looked_up_by: frozenset[str] | None  # the index's key, if the read gave this item alone
    knew_better: bool  # the app has also had the item as it really was


class StaleOverwrite(Checker):
    kind = "stale_overwrite"
    severity = "failure"
    wakes_on = STALE | HELD

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._rows = Memory[tuple[Seen, ...]](
            MOST_WEIGHT,
            on_forget=lambda versions: self.doubt(versions[-1].table, "overflow"),
            weigh=lambda versions: sum([ROW_WEIGHT + len(seen.values) for seen in versions]),
        )
        self._got_at = Memory[float](MOST_READS)  # items that a get returned fresh, and that nobody has written since
        self._fresh_at = Memory[float](MOST_READS)  # when a question that got a stale answer last got a fresh one
        self._lagged_at = 0.0

    @override
    def see(self, event: Event, trace: Trace) -> None:
        if trace.held or trace.stale:
            self._lagged_at = trace.ended
            if self.wakes_on & HELD:
                self.wake_on(STALE | GOT)
        for action in event.call.actions:
            if action.table is None or action.outcome is not Outcome.DONE:
                continue
            if action.stale:
                if trace.status == 200 and action.read().select != "COUNT":
                    self._fresh_at.put(question := hash(event.call.body), 0.0)
                    alone = action.key is not None or _ONE_ROW.search(event.reply.body) is not None
                    for row in action.stale:
                        self._remember(action, row, trace, question, alone)
            elif action.key is None:
                if (question := hash(event.call.body)) in self._fresh_at.entries:
                    self._fresh_at.put(question, trace.ended)
            elif action.kind.is_read:
                self._got_at.put(item := (action.table.identity, action.key), trace.ended)
                for seen in self._rows.get(item, ()):
                    seen.knew_better = True
                self.wake_on(ANY)
            elif action.kind.changes_item and not event.replayed:
                self._got_at.pop(item := (action.table.identity, action.key))
                if versions := self._rows.get(item):
                    self._see_write(action, versions, trace)

    @override
    def inspect(self, gauges: Gauges, now: float) -> None:
        self._rows.expire(lambda versions: now - versions[-1].trace.ended > WRITTEN_WITHIN)
        if any(resource.held_writes for resource in gauges.values()):
            self._lagged_at = now
        # Where nothing lags, gets are not worth following.
        calm = now - self._lagged_at > WRITTEN_WITHIN
        self._got_at.expire(lambda time: calm or now - time > WRITTEN_WITHIN)
        if not self._rows.entries and not self._got_at.entries:
            self.wake_on(STALE | (HELD if calm else GOT))

    def _remember(self, action: Action, row: StaleRow, trace: Trace, question: int, alone: bool) -> None:
        assert action.table is not None
        if (served := row.served) is None:
            return
        key_names = action.table.keys.names
        values = {name: _digest(value) for name, value in served.items() if name not in key_names}
        outdated = None
        if (fresh := row.fresh) is not None:
            outdated = tuple([name for name in served.keys() | fresh.keys() if served.get(name) != fresh.get(name)])
        item = action.table.identity, row.key
        others = [seen for seen in self._rows.get(item, ()) if seen.values != values]
        by = frozenset(action.index.keys.names if action.index else ()) if alone else None
        newest = Seen(action.table_name, trace, values, outdated, question, by, item in self._got_at.entries)
        self._rows.put(item, (*others, newest)[-MOST_VERSIONS:])
        self.wake_on(ANY)

    def _see_write(self, action: Action, versions: tuple[Seen, ...], trace: Trace) -> None:
        assert action.table is not None
        try:
            write = action.write()
            # A PartiQL UPDATE always has the condition that its item exists, which guards no value.
            guarded = write.condition is not None and not (
                action.statement is not None and action.kind is Kind.UPDATE and write.condition(action.params["Key"])
            )
        except Unmodelled:
            self.doubt(action.table_name, "unreadable_call")
            return
        if guarded:
            # Such as a claim on a job: its writer knows what the item now is, and may release it with no condition.
            for seen in versions:
                seen.knew_better = True
        elif action.kind is not Kind.DELETE:
            for seen in reversed(versions):
                in_time = 0 <= trace.started - seen.trace.ended <= WRITTEN_WITHIN
                if in_time and self._judge(action, write.assigned, seen, trace):
                    self._rows.pop((action.table.identity, action.key))
                    return
        if not action.has_images:
            # With no snapshot we can't know what the next write replaces.
            self._rows.pop((action.table.identity, action.key))

    def _judge(self, action: Action, assigned: Item, seen: Seen, trace: Trace) -> bool:
        echoed = [name for name, old in seen.values.items() if name in assigned and _digest(assigned[name]) == old]
        undone = _undone(action, assigned, seen, echoed) if echoed else []
        if not undone:
            return False
        names = ", ".join(name[:LONGEST_NAME] for name in sorted(undone)[:MOST_NAMED])
        names += " and more" if len(undone) > MOST_NAMED else ""
        message, effect = f"A later change to {names} was undone.", "wrote the old values back, with no condition"
        if action.has_images and action.before is None:
            message, effect = "A deleted item came back.", "wrote it back, with no condition"
        copied = (
            seen.trace.caller.client == trace.caller.client
            and not seen.knew_better
            and self._fresh_at.get(seen.question, 0.0) < seen.trace.ended
            and (action.kind is Kind.PUT or len(echoed) > len(undone))
            and (
                _edits_the_row(action, assigned, seen, echoed)
                or _saves_a_lookup(action, assigned, seen, echoed, undone)
            )
        )
        steps = [(seen.trace, "got an old version of the item"), (trace, effect)]
        self.find(action.table_name, None, Example(message, action.key, steps), proven=copied)
        return True


def _undone(action: Action, assigned: Item, seen: Seen, echoed: list[str]) -> list[str]:
    """The attributes that the write takes back to how the stale row had them."""
    names = echoed
    if seen.outdated is not None:
        erased = action.kind is Kind.PUT
        names = [n for n in seen.outdated if n in echoed or (erased and n not in seen.values and n not in assigned)]
    if not action.has_images:
        return [] if seen.outdated is None else names
    before = action.before or {}
    return [name for name in names if (_digest(before[name]) if name in before else None) != seen.values.get(name)]


def _edits_the_row(action: Action, assigned: Item, seen: Seen, echoed: list[str]) -> bool:
    """Whether the write is there to change something else than what the stale row had wrong."""
    assert action.table is not None
    others = assigned.keys() - {*echoed, *action.table.keys.names}
    if not action.has_images:
        return bool(others.difference(seen.outdated or ()))
    if (before := action.before) is None:
        return bool(others)
    current = {name: _digest(before[name]) for name in others if name in before}
    if any(current.get(name) == _digest(assigned[name]) for name in others):
        return False  # it has a value that the stale row could not have given it
    # A whole item's writer may also drop an attribute.
    dropped = seen.values.keys() & before.keys() - assigned.keys() if action.kind is Kind.PUT else ()
    edited = [name for name in others if current.get(name) == seen.values.get(name)]
    return bool(edited) or any(_digest(before[name]) == seen.values[name] for name in dropped)


def _saves_a_lookup(action: Action, assigned: Item, seen: Seen, echoed: list[str], undone: list[str]) -> bool:
    """Whether it is the very row that a lookup gave. What the app looked up by, it did not need the row to know."""
    deleted = action.has_images and action.before is None
    unchanged = len(echoed) == len(seen.values) == len(assigned) - len(action.key or ())
    return unchanged and not deleted and seen.looked_up_by is not None and seen.looked_up_by.isdisjoint(undone)


def _digest(value: Value) -> int:
    """The same for every spelling of a value, as SDKs respell numbers and reorder sets."""
    text = value.get("S")
    return hash(text) if type(text) is str else hash(_frozen(datum(value)))


def _frozen(value: Datum) -> object:
    type_, content = value
    if type_ == "L":
        return tuple(map(_frozen, content))
    if type_ == "M":
        return frozenset((name, _frozen(member)) for name, member in content.items())
    # Numbers go as text, as hash(-1) is hash(-2).
    return type_, scalar_text(content) if type_ == "N" else content
