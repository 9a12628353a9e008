"""The snapshots that one table or index still shows in place of the backend's rows."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sortedcontainers import SortedKeyList

from chaosdyn.dynamo.values import Item, Key, Scalar
from chaosdyn.lag.entry import Entry, key_bytes
from chaosdyn.lag.layout import Layout, Place

type Rank = tuple[Any, ...]
type Ranker = Callable[[Layout, Place], Rank]

# Stands for a partition that isn't known.
ANYWHERE: Key = ()
_MOST_PARTITIONS_A_KEY = 4
# The most holds that one step sorts or frees, so that other calls get their turn.
SLICE = 256
# What a hold costs beside its entry and its index key, over all the structures that refer to it.
_HOLD_BYTES = 600


@lru_cache(maxsize=256)
def _shared[T](value: T) -> T:
    """One copy of a value that many holds have in common, such as a status."""
    return value


def _lean(part: Scalar) -> Any:
    """A whole number, such as a timestamp, compares the same as an int, in a quarter of the memory."""
    return whole if type(part) is Decimal and (whole := int(part)) == part else part


def _tally[T](counts: dict[T, int], what: T, change: int) -> None:
    if count := counts.get(what, 0) + change:
        counts[what] = count
    else:
        del counts[what]


class Hold:
    """Linked by age to its neighbours, so that any hold can leave at once at the price of four pointers."""

    __slots__ = ("earlier", "entry", "later", "newer", "older", "place", "reach", "view")

    # The ring of its key's holds
    earlier: "Hold"
    later: "Hold"

    def __init__(self, view: "View", entry: Entry, place: Place | None) -> None:
        self.view = view
        self.entry = entry
        self.place = place  # None if the snapshot has no row in this view
        self.older: Hold | None = view.last
        self.newer: Hold | None = None
        self.reach: tuple[Key, ...] = ()  # on a key's oldest hold: the partitions that its row has moved to since

    @property
    def is_held(self) -> bool:
        view = self.view
        return self is view.first or (self.older is not None and self.entry.serial > view.cleared_up_to)

    @property
    def size(self) -> int:
        return _HOLD_BYTES + key_bytes((self.place or ())[: self.view.layout.key_start])

    def __lt__(self, other: "Hold") -> bool:
        return self.entry.serial < other.entry.serial


class View:
    """The oldest hold of each key is the one that readers see. If it has a place, it is a *ghost*."""

    def __init__(self, table_name: str, layout: Layout, lag_name: str, client: str | None) -> None:
        self.table_name = table_name
        self.layout = layout
        self.lag_name = lag_name  # a global index's name; "" for the table and its local indexes, which lag as one
        self.client = client  # the readers that it is for, as a glob; None is everybody
        self.count = 0
        self.first: Hold | None = None  # the oldest hold of all
        self.last: Hold | None = None
        self.cleared_up_to = 0  # the serial of the last hold that `clear` let go
        self.oldest: dict[Key, Hold] = {}
        self._reach: dict[Key, int] = {}
        self._haunted: dict[Scalar, int] = {}  # the ghosts under each first part of a partition key
        self._rankings: dict[Ranker, SortedKeyList[Hold, Rank]] = {}
        self._unranked: dict[Ranker, list[Hold]] = {}  # what a ranking that is being built has yet to look at

    def add(self, entry: Entry, item: Item | None) -> Hold:
        layout = self.layout
        place = layout.keys.key_of(item)
        if place is not None:
            size, start = layout.keys.hash_size, layout.key_start
            place = _shared(place[:size]) + tuple(map(_lean, place[size:start])) + entry.key if start else entry.key
        hold = Hold(self, entry, place)
        if self.last is None:
            self.first = hold
        else:
            self.last.newer = hold
        self.last = hold
        self.count += 1
        first = self.oldest.setdefault(entry.key, hold)
        if first is hold:
            hold.earlier = hold.later = hold
            self._show(hold)
        else:
            hold.earlier, hold.later = first.earlier, first
            first.earlier.later = hold
            first.earlier = hold
        return hold

    def remove(self, hold: Hold) -> None:
        self._unlist(hold)
        earlier, later, key = hold.earlier, hold.later, hold.entry.key
        earlier.later, later.earlier = later, earlier
        del hold.earlier, hold.later
        if self.oldest[key] is not hold:
            return
        if hold.place is not None:
            _tally(self._haunted, hold.place[0], -1)
            for ranking in self._rankings.values():
                ranking.discard(hold)
        if later is hold:
            del self.oldest[key]
            for partition in hold.reach:
                _tally(self._reach, partition, -1)
        else:
            self.oldest[key], later.reach = later, hold.reach
            self._show(later)

    def _unlist(self, hold: Hold) -> None:
        older, newer = hold.older, hold.newer
        if older is None:
            self.first = newer
        else:
            older.newer = newer
        if newer is None:
            self.last = older
        else:
            newer.older = older
        hold.older = hold.newer = None
        self.count -= 1

    def _show(self, hold: Hold) -> None:
        if hold.place is not None:
            _tally(self._haunted, hold.place[0], 1)
            for ranking in self._rankings.values():
                ranking.add(hold)

    def clear(self) -> Iterator[Hold]:
        """Lets every hold go at once. The result takes them apart, at whatever pace it is read."""
        holds = _dismantle(self.first, self.oldest, list(self._rankings.values()))
        if self.last is not None:
            self.cleared_up_to = self.last.entry.serial
        self.first = self.last = None
        self.count, self.oldest, self._reach, self._haunted = 0, {}, {}, {}
        self.forget_rankings()
        return holds

    def serials(self) -> Iterator[int]:
        hold = self.first
        while hold is not None:
            yield hold.entry.serial
            hold = hold.newer

    def sort_some(self, rank: Ranker) -> bool:
        """One step towards having the ghosts in this order. True once they are.

        They are sorted when first asked for and kept so from then on: a view that nobody reads pays nothing.
        """
        if rank not in self._rankings:
            self._rankings[rank] = SortedKeyList(key=lambda hold: rank(self.layout, hold.place or ()))
            self._unranked[rank] = list(self.oldest.values())
        if waiting := self._unranked[rank]:
            self._rankings[rank].update(hold for hold in waiting[-SLICE:] if hold.place is not None and hold.is_held)
            del waiting[-SLICE:]
        return not waiting

    def ghosts(self, rank: Ranker) -> SortedKeyList[Hold, Rank]:
        while not self.sort_some(rank):
            pass
        return self._rankings[rank]

    def forget_rankings(self) -> None:
        self._rankings.clear()
        self._unranked.clear()

    def note_version(self, key: Key, partition: Key) -> None:
        """A held key's row may have moved into or within this partition, where readers must not find it."""
        first = self.oldest[key]
        if len(first.reach) >= _MOST_PARTITIONS_A_KEY and partition not in first.reach:
            partition = ANYWHERE
        if partition not in first.reach:
            first.reach = _shared((*first.reach, partition))
            _tally(self._reach, partition, 1)

    def may_touch(self, partition: Key) -> bool:
        """False if no ghost is in this partition, and no hidden row."""
        return partition[0] in self._haunted or partition in self._reach or ANYWHERE in self._reach

    def keys_reaching(self, partition: Key | None) -> int:
        """At most how many of the backend's rows in this partition, or in all, are hidden with no ghost in place."""
        if partition is None:
            return len(self.oldest)
        return self._reach.get(partition, 0) + self._reach.get(ANYWHERE, 0)


def _dismantle(hold: Hold | None, oldest: dict[Key, Hold], rankings: list[SortedKeyList[Hold, Rank]]) -> Iterator[Hold]:
    """Even dropping a large collection would be one long step, so these are emptied along the way."""
    while hold is not None:
        oldest.pop(hold.entry.key, None)
        for ranking in rankings:
            if ranking:
                ranking.pop()
        newer, hold.older, hold.newer = hold.newer, None, None
        del hold.earlier, hold.later
        yield hold
        hold = newer
