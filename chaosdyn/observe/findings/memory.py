"""A checker's bounded memory."""

from collections import OrderedDict
from collections.abc import Callable, Hashable


class Memory[V]:
    """Forgets what was stored longest ago once the weights pass `limit`, and tells `on_forget` of it.

    Several of these are on the path of every write, where cachetools' caches would take most of the time allowed.
    """

    def __init__(
        self, limit: int, on_forget: Callable[[V], None] | None = None, weigh: Callable[[V], int] | None = None
    ) -> None:
        self._room = limit
        self._on_forget = on_forget
        self._weigh = weigh
        self.entries: OrderedDict[Hashable, V] = OrderedDict()
        self.get = self.entries.get

    def put(self, key: Hashable, value: V) -> None:
        if key in self.entries:
            self.pop(key)
        self.entries[key] = value
        self._room -= 1 if self._weigh is None else self._weigh(value)
        while self._room < 0:
            forgotten = self.entries.popitem(last=False)[1]
            self._room += 1 if self._weigh is None else self._weigh(forgotten)
            if self._on_forget is not None:
                self._on_forget(forgotten)

    def pop(self, key: Hashable) -> V | None:
        value = self.entries.pop(key, None)
        if value is not None:
            self._room += 1 if self._weigh is None else self._weigh(value)
        return value

    def expire(self, is_old: Callable[[V], bool]) -> None:
        while self.entries and is_old(self.entries[oldest := next(iter(self.entries))]):
            self.pop(oldest)
