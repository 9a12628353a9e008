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
looking at a view. A release takes effect at once, but a large one gives its memory back over many calls of `tidy`.
"""

from collections import Counter, deque
from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import chain
from math import inf

from chaosdyn.dynamo.values import Item, Key
from chaosdyn.lag.entry import Entry
from chaosdyn.lag.view import SLICE, Hold, View

# A log beyond this size spends CPU to save memory.
COMPRESS_FROM = 24 * 1024**2
# Times are epoch seconds in floats, so advancing a clock by exactly the delay may fall short by this much.
_ROUNDING = 1e-5


class _Timer(float):
    """The time when a hold is due. Half the memory of a pair, and quicker to compare."""

    __slots__ = ("hold",)

    hold: Hold


class WriteLog:
    def __init__(self) -> None:
        self.size = 0  # bytes
        self.released_early = 0
        self._serial = 0
        self._hold_count = 0
        self._occupied: dict[View, None] = {}
        self._timers: list[_Timer] = []  # a heap, in which holds that have already gone may linger
        self._chores: deque[Iterator[object]] = deque()  # each step of one frees something

    def append(self, key: Key, item: Item | None, views: list[View], now: float) -> list[Hold]:
        """Holds a snapshot in each of `views`, until `schedule` or `remove` says otherwise."""
        self._serial += 1
        entry = Entry(key, item, self._serial, now, compress=self.size > COMPRESS_FROM)
        entry.holders = len(views)
        self._hold_count += len(views)
        self.size += entry.size
        holds = [view.add(entry, item) for view in views]
        for hold in holds:
            self._occupied[hold.view] = None
            self.size += hold.size
        return holds

    def schedule(self, hold: Hold, due: float) -> None:
        if due < inf:
            timer = _Timer(due)
            timer.hold = hold
            heappush(self._timers, timer)
            if len(self._timers) > 1.1 * self._hold_count + 64:
                self._timers = [timer for timer in self._timers if timer.hold.is_held]
                heapify(self._timers)

    def remove(self, hold: Hold) -> None:
        if not hold.is_held:
            return
        view = hold.view
        view.remove(hold)
        if not view.count:
            del self._occupied[view]
        self._hold_count -= 1
        self._free(hold)

    def _free(self, hold: Hold) -> None:
        entry = hold.entry
        self.size -= hold.size
        entry.holders -= 1
        if not entry.holders:
            self.size -= entry.size
            entry.discard()

    def sweep(self, now: float) -> None:
        now, swept = now + _ROUNDING, 0
        while (timers := self._timers) and timers[0] <= now:
            # If even a leaf of the heap is due, the clock has probably jumped past whole views.
            if (swept := swept + 1) == SLICE and timers[len(timers) // 2] <= now:
                due = Counter(timer.hold.view for timer in timers if timer <= now and timer.hold.is_held)
                self._clear([view for view, count in due.items() if count == view.count])
            else:
                self.remove(heappop(timers).hold)

    def release(self, views: list[View]) -> int:
        """Returns the number of writes that were held in any of them."""
        views = [view for view in views if view.count]
        writes = views[0].count if len(views) == 1 else len(set(chain.from_iterable(map(View.serials, views))))
        self._clear(views)
        return writes

    def _clear(self, views: list[View]) -> None:
        for view in views:
            del self._occupied[view]
            self._hold_count -= view.count
            self._chores.append(map(self._free, view.clear()))
        if self._timers and not self._hold_count:
            timers, self._timers = self._timers, []
            self._chores.append(timers.pop() for _ in range(len(timers)))
        self.tidy()

    def tidy(self, steps: int = SLICE) -> bool:
        """Frees some of what has been released. True if there may be more."""
        chores = self._chores
        while chores:
            for _ in chores[0]:
                if not (steps := steps - 1):
                    return True
            chores.popleft()
        return False

    def shrink_to(self, size: int) -> list[View]:
        """Releases the oldest writes until the log fits. Returns the views that lost any."""
        losers: dict[View, None] = {}
        while self.size > size:
            if self._chores:
                self.tidy(1)
                continue
            firsts = [view.first for view in self._occupied if view.first]
            oldest = min(firsts).entry
            self.released_early += 1
            for hold in firsts:
                if hold.entry is oldest:
                    losers[hold.view] = None
                    self.remove(hold)
        return list(losers)
