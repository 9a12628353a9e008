"""Two items under one key of an index that `expect.unique` names.

Each item has a claim: the index key that it is known to hold. Writes that overlap in time may have been applied
in either order, and their computed images may be stale. So when they disagree the item claims nothing, and a
write that was in flight when a duplicate appeared can still clear it.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple, override

from chaosdyn.dynamo.actions import Action, Outcome
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.schema import Index
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.values import Key
from chaosdyn.engine.events import Event
from chaosdyn.observe.findings.checker import APPLIED, PAGE, UNREADABLE
from chaosdyn.observe.findings.docket import Docket, Example
from chaosdyn.observe.findings.memory import Memory
from chaosdyn.observe.findings.suspicion import SuspiciousChecker
from chaosdyn.observe.recorder import unique_name
from chaosdyn.observe.trace import Trace
from chaosdyn.policy.expect import Unique
from chaosdyn.policy.rule import glob_matches

MOST_ITEMS = 50_000
MOST_DISPUTES = 8


class Entry(NamedTuple):
    """An item's place in one index."""

    identity: str
    table: str
    index_name: str
    item: Key


class Dispute(NamedTuple):
    """A duplicate, as it appeared."""

    newcomer: Entry
    key: Key
    time: float


class Claim(NamedTuple):
    entry: Entry
    key: Key | None  # None if it is not in the index, or we can't be sure where
    trace: Trace  # the call that made it so
    touched: float  # when the last write to the item ended
    disputes: tuple[Dispute, ...] = ()  # the latest that it is part of


class DuplicateUnique(SuspiciousChecker[tuple[Key, Trace, Trace]]):
    kind = "duplicate_unique"
    severity = "failure"

    def __init__(self, docket: Docket) -> None:
        super().__init__(docket)
        self._claims = Memory[Claim](MOST_ITEMS, self._on_forget)
        self._holders: dict[Hashable, dict[Entry, None]] = {}
        self._unique: list[Unique] = []
        self.follow_policy()

    @override
    def follow_policy(self) -> None:
        # Writes to a table go unseen while nothing is expected of it, so claims don't outlast a change.
        unique = self.docket.rulebook.policy.expect.unique
        if unique != self._unique:
            self._unique = unique
            self._forget_all()
        self.wakes_on = APPLIED | PAGE | UNREADABLE if unique else 0

    @override
    def grace(self) -> float:
        return 0.0

    @override
    def see(self, event: Event, trace: Trace) -> None:
        if event.replayed:
            return
        if event.call.problem is not None and trace.status == 200:
            self._lose_track(self._unique[0].table)
        moves: list[tuple[Entry, Key | None, bool]] = []
        for action in event.call.actions:
            if action.outcome in (Outcome.DONE, Outcome.UNKNOWN):
                for index in self._unique_indexes(action):
                    if action.kind.changes_item:
                        moves.append(self._move(action, index, trace))
                    elif action.index is index and trace.status == 200 and not action.stale:
                        self._learn(action, index, event, trace)
        # Items in one call may swap keys, so all let go before any takes hold.
        for entry, key, certain in moves:
            self._release(entry, key if certain else None, trace)
        for entry, key, certain in moves:
            if key is not None and certain:
                self._hold(entry, key, trace)

    @override
    def explain(self, evidence: tuple[Key, Trace, Trace]) -> Example:
        key, first, second = evidence
        steps = [(first, _role(first, "one item")), (second, _role(second, "another item"))]
        return Example("Two items were under the same index key at once.", key, steps)

    def _unique_indexes(self, action: Action) -> Iterator[Index]:
        rules = self.docket.rulebook.for_table(action.table_name)
        if rules is None or not rules.unique:
            return
        if action.table is None:
            if action.kind.changes_item:
                self._lose_track(action.table_name)
            return
        for index in action.table.indexes.values():
            if naming := [unique for unique in rules.unique if glob_matches(unique.index, index.name)]:
                for unique in naming if action.kind.changes_item or action.index is index else ():
                    for count in ("rule_matched", "rule_fired"):
                        self.docket.tally.counts[count, unique_name(self._unique.index(unique))] += 1
                yield index

    def _move(self, action: Action, index: Index, trace: Trace) -> tuple[Entry, Key | None, bool]:
        """Where a write leaves its item, and whether that is certain."""
        assert action.table is not None
        assert action.key is not None
        entry = Entry(action.table.identity, action.table_name, index.name, action.key)
        claim = self._claims.get(entry)
        try:
            key, certain = _key_after(action, index, claim)
        except Unmodelled:
            self.doubt(entry.table, "unreadable_call")
            return entry, None, False
        if claim is not None and claim.key == key:
            return entry, key, True
        if action.outcome is Outcome.UNKNOWN:
            if (entry.identity, entry.index_name, key) in self._holders:
                self.doubt(entry.table, "unknown_outcome")
            return entry, key, False
        return entry, key, certain and (claim is None or claim.touched <= trace.started)

    def _learn(self, action: Action, index: Index, event: Event, trace: Trace) -> None:
        """Items written before the proxy was there show only in reads."""
        assert action.table is not None
        for row in event.reply.payload().get("Items") or ():
            item, key = action.table.keys.key_of(row), index.keys.key_of(row)
            if item is not None and key is not None:
                entry = Entry(action.table.identity, action.table_name, index.name, item)
                if self._claims.get(entry) is None:
                    self._claims.put(entry, Claim(entry, None, trace, touched=0.0))
                    self._hold(entry, key, trace)

    def _release(self, entry: Entry, key: Key | None, trace: Trace) -> None:
        claim = self._claims.get(entry) or Claim(entry, None, trace, trace.ended)
        for dispute in claim.disputes:
            if trace.started < dispute.time and key != dispute.key:
                self.clear(dispute)
        if claim.key != key:
            self._let_go(claim)
            claim = claim._replace(key=None)
        self._claims.put(entry, claim._replace(touched=trace.ended))

    def _hold(self, entry: Entry, key: Key, trace: Trace) -> None:
        claim = self._claims.get(entry)
        if claim is None or claim.key == key:
            return
        holders = self._holders.setdefault((entry.identity, entry.index_name, key), {})
        claim = claim._replace(key=key, trace=trace)
        if holders:
            rival, dispute = self._claims.entries[next(reversed(holders))], Dispute(entry, key, trace.ended)
            self.clear(dispute)
            self.suspect(dispute, entry.table, entry.index_name, (key, rival.trace, trace), trace.ended)
            self._claims.entries[rival.entry] = rival._replace(disputes=(*rival.disputes, dispute)[-MOST_DISPUTES:])
            claim = claim._replace(disputes=(*claim.disputes, dispute)[-MOST_DISPUTES:])
        holders[entry] = None
        self._claims.entries[entry] = claim

    def _let_go(self, claim: Claim) -> None:
        if claim.key is not None:
            place = claim.entry.identity, claim.entry.index_name, claim.key
            del self._holders[place][claim.entry]
            if not self._holders[place]:
                del self._holders[place]

    def _on_forget(self, claim: Claim) -> None:
        if claim.key is not None:
            self._let_go(claim)
            self.doubt(claim.entry.table, "overflow")

    def _lose_track(self, table: str) -> None:
        self.doubt(table, "unreadable_call")
        self._forget_all()

    def _forget_all(self) -> None:
        self._claims = Memory[Claim](MOST_ITEMS, self._on_forget)
        self._holders.clear()


def _key_after(action: Action, index: Index, claim: Claim | None) -> tuple[Key | None, bool]:
    """What the request itself says is certain. The rest comes from a snapshot, which a race can outdate."""
    assigned = action.write().assigned | action.params.get("Key", {})
    if action.kind is Kind.DELETE:
        return None, True
    if action.kind is Kind.PUT or assigned.keys() >= set(index.keys.names):
        return index.keys.key_of(assigned), True
    if not action.has_images:
        raise Unmodelled("no_snapshot")
    key = index.keys.key_of(action.after)
    return key, key is None or claim is None or claim.key == index.keys.key_of(action.before)


def _role(trace: Trace, which: str) -> str:
    return f"found {which} there" if trace.operation in ("Query", "Scan") else f"put {which} there"
