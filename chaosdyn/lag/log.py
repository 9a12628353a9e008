"""The write log. The backend always holds the truth, and the log holds the past.

Before a write is sent, its item is read, and that snapshot becomes an *entry*. The entry is *held* in each
*view* that the write is hidden from: a global index, or the table with its local indexes. A view sees a key
as the oldest snapshot that it holds for that key. With none left, it sees the backend.

Invariants:

1. Every snapshot is a version that really existed: it came from a consistent read, and is never computed.
2. A key's snapshots are appended in the order of its versions. The caller sees to that, by never having two
   snapshot reads of one key in flight.
3. Holds are only appended or removed, and a removed hold never comes back. So whichever one goes, and for
   whatever reason (its time came, a release, a refused write, the memory cap), a view of a key stays where it
   is or moves forward.

It follows that a key waits for its slowest hold: a later write that is released first stays hidden behind it.

A new hold has no time of release, since the delay counts from the write's end. Expiry is lazy: `sweep` before
looking at a view.
"""

from heapq import heapify, heappop, heappush
from math import inf

from chaosdyn.dynamo.values import Item, Key
from chaosdyn.lag.entry import Entry
from chaosdyn.lag.view import Hold, View

# What a hold costs beside its entry, over all the structures that refer to it. benchmarks.lag_memory checks it.
HOLD_BYTES = 700
# A log beyond this size spends CPU to save memory.
COMPRESS_FROM = 24 * 1024**2
# Times are epoch seconds in floats, so advancing a clock by exactly the delay may fall short by this much.
_ROUNDING = 1e-5


class WriteLog:
    def __init__(self) -> None:
        self.size = 0  # bytes
        self.released_early = 0
        self._serial = 0
        self._hold_count = 0
        self._occupied: dict[View, None] = {}
        self._timers: list[tuple[float, Hold]] = []  # a heap, in which holds that have already gone may linger

    def append(self, key: Key, item: Item | None, views: list[View], now: float) -> list[Hold]:
        """Holds a snapshot in each of `views`, until `schedule` or `remove` says otherwise."""
        self._serial += 1
        entry = Entry(key, item, self._serial, now, compress=self.size > COMPRESS_FROM)
        entry.holders = len(views)
        self._hold_count += len(views)
        self.size += entry.size + HOLD_BYTES * len(views)
        for view in views:
            self._occupied[view] = None
        return [view.add(entry, item) for view in views]

    def schedule(self, hold: Hold, due: float) -> None:
        if due < inf:
            heappush(self._timers, (due, hold))
            if len(self._timers) > 1.1 * self._hold_count + 64:
                self._timers = [timer for timer in self._timers if timer[1].is_held]
                heapify(self._timers)

    def remove(self, hold: Hold) -> None:
        if not hold.is_held:
            return
        view, entry = hold.view, hold.entry
        view.remove(hold)
        if not view.count:
            del self._occupied[view]
        self._hold_count -= 1
        self.size -= HOLD_BYTES
        entry.holders -= 1
        if not entry.holders:
            self.size -= entry.size
            entry.discard()

    def sweep(self, now: float) -> None:
        timers, now = self._timers, now + _ROUNDING
        while timers and timers[0][0] <= now:
            self.remove(heappop(timers)[1])

    def release(self, views: list[View]) -> int:
        """Returns the number of writes that were held in any of them."""
        serials = set()
        for view in views:
            view.forget_rankings()
            while hold := view.first:
                serials.add(hold.entry.serial)
                self.remove(hold)
        if not self._hold_count:
            self._timers.clear()
        return len(serials)

    def shrink_to(self, size: int) -> list[View]:
        """Releases the oldest writes until the log fits. Returns the views that lost any."""
        losers: dict[View, None] = {}
        while self.size > size:
            firsts = [view.first for view in self._occupied if view.first]
            oldest = min(firsts).entry
            self.released_early += 1
            for hold in firsts:
                if hold.entry is oldest:
                    losers[hold.view] = None
                    self.remove(hold)
        return list(losers)
