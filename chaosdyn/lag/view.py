"""The snapshots that one table or index still shows in place of the backend's rows."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sortedcontainers import SortedKeyList

from chaosdyn.dynamo.values import Item, Key
from chaosdyn.lag.entry import Entry
from chaosdyn.lag.layout import Layout, Place

type Rank = tuple[Any, ...]
type Ranker = Callable[[Layout, Place], Rank]

# Stands for a partition that isn't known.
ANYWHERE: Key = ()
_MOST_PARTITIONS_A_KEY = 4


@lru_cache(maxsize=256)
def _shared[T](value: T) -> T:
    """One copy of a value that many holds have in common, such as a status."""
    return value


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
        return self.older is not None or self is self.view.first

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
        self.oldest: dict[Key, Hold] = {}
        self._reach: dict[Key, int] = {}
        self._rankings: dict[Ranker, SortedKeyList[Hold, Rank]] = {}

    def add(self, entry: Entry, item: Item | None) -> Hold:
        layout = self.layout
        place = layout.keys.key_of(item)
        if place is not None:
            size, start = layout.keys.hash_size, layout.key_start
            place = _shared(place[:size]) + place[size:start] + entry.key if start else entry.key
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
            for ranking in self._rankings.values():
                ranking.remove(hold)
        if later is hold:
            del self.oldest[key]
            for partition in hold.reach:
                if others := self._reach.pop(partition) - 1:
                    self._reach[partition] = others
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
            for ranking in self._rankings.values():
                ranking.add(hold)

    def ghosts(self, rank: Ranker) -> SortedKeyList[Hold, Rank]:
        """Sorted when first asked for and kept so from then on: a view that nobody reads pays nothing."""
        ranking = self._rankings.get(rank)
        if ranking is None:
            ghosts = (hold for hold in self.oldest.values() if hold.place is not None)
            ranking = self._rankings[rank] = SortedKeyList(ghosts, key=lambda hold: rank(self.layout, hold.place or ()))
        return ranking

    def forget_rankings(self) -> None:
        self._rankings.clear()

    def note_version(self, key: Key, partition: Key) -> None:
        """A held key's row may have moved into or within this partition, where readers must not find it."""
        first = self.oldest[key]
        if len(first.reach) >= _MOST_PARTITIONS_A_KEY and partition not in first.reach:
            partition = ANYWHERE
        if partition not in first.reach:
            first.reach = _shared((*first.reach, partition))
            self._reach[partition] = self._reach.get(partition, 0) + 1

    def keys_reaching(self, partition: Key | None) -> int:
        """At most how many of the backend's rows in this partition, or in all, are hidden with no ghost in place."""
        if partition is None:
            return len(self.oldest)
        return self._reach.get(partition, 0) + self._reach.get(ANYWHERE, 0)
