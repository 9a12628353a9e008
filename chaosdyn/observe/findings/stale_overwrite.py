"""An unconditional write that put back values from a stale read.

A value counts only if it was out of date when read, and the write then replaced a different one with it. Even
so a writer may choose that value by itself, so a failure needs signs that it copied the row: it saved a whole item
or repeated more than the one value, it has the reader's client label, and nobody read the item afresh in between.
"""

from dataclasses import dataclass
from typing import override

from chaosdyn.dynamo.actions import Action, Outcome, StaleRow
from chaosdyn.dynamo.expressions.data import Datum, datum
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Item, Value, scalar_text
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import ANY, STALE, Checker
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.gauges import Gauges
from chaosdyn.observe.trace import LONGEST_NAME, Trace

WRITTEN_WITHIN = 60.0
MOST_WEIGHT = 300_000  # in attributes, with ROW_WEIGHT more for each row
ROW_WEIGHT = 10
MOST_VERSIONS = 3
MOST_NAMED = 5


@dataclass(slots=True)
class Seen:
    """A stale row as the app got it. Values are kept as hashes."""

    table: str
    trace: Trace
    values: dict[str, int]  # the table's key left out
    outdated: tuple[str, ...] | None  # the attributes that differed. None if the fresh row was not on the page
    read_afresh: bool = False


class StaleOverwrite(Checker):
    kind = "stale_overwrite"
    severity = "failure"
    wakes_on = STALE

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._rows = Memory[tuple[Seen, ...]](
            MOST_WEIGHT,
            on_forget=lambda versions: self.doubt(versions[-1].table, "overflow"),
            weigh=lambda versions: sum([ROW_WEIGHT + len(seen.values) for seen in versions]),
        )

    @override
    def see(self, event: Event, trace: Trace) -> None:
        for action in event.call.actions:
            if action.table is None or action.outcome is not Outcome.DONE:
                continue
            if action.stale:
                if trace.status == 200 and action.read().select != "COUNT":
                    for row in action.stale:
                        self._remember(action, row, trace)
            elif action.key is not None and (versions := self._rows.get((action.table.identity, action.key))):
                if action.kind.is_read:
                    for seen in versions:
                        seen.read_afresh = True
                elif action.kind.changes_item and not event.replayed:
                    self._see_write(action, versions, trace)

    @override
    def inspect(self, gauges: Gauges, now: float) -> None:
        self._rows.expire(lambda versions: now - versions[-1].trace.ended > WRITTEN_WITHIN)
        if not self._rows.entries:
            self.wake_on(STALE)

    def _remember(self, action: Action, row: StaleRow, trace: Trace) -> None:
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
        self._rows.put(item, (*others, Seen(action.table_name, trace, values, outdated))[-MOST_VERSIONS:])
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
        if not guarded and action.kind is not Kind.DELETE:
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
        copied = action.kind is Kind.PUT or len(echoed) > 1
        names = ", ".join(name[:LONGEST_NAME] for name in sorted(undone)[:MOST_NAMED])
        names += " and more" if len(undone) > MOST_NAMED else ""
        message, effect = f"A later change to {names} was undone.", "wrote the old values back, with no condition"
        if action.has_images and action.before is None:
            message, effect = "A deleted item came back.", "wrote it back, with no condition"
            # To create the very same item again takes no read.
            copied = copied and len(assigned) - len(action.key or ()) > len(echoed)
        copied = copied and not seen.read_afresh and seen.trace.caller.client == trace.caller.client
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
