"""A cache whose hits cost one dictionary look-up, and whose bound holds however long the keys are."""

from collections import deque
from collections.abc import Callable
from threading import Lock

_ENTRY_WEIGHT = 64


class Memo[K, V](dict[K, V]):
    """`memo[key]` computes what it lacks. The oldest entries go once the keys outweigh `capacity` characters.

    What is cached here grows in step with its key, at some tens of bytes a character. `lru_cache` can only count
    entries, and cachetools takes longer over a hit than an expression takes to run.
    """

    def __init__(self, compute: Callable[[K], V], capacity: int = 250_000) -> None:
        self._compute = compute
        self._room = capacity
        self._entries: deque[tuple[K, int]] = deque()
        self._lock = Lock()  # long statements are parsed on a thread

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        with self._lock:
            if key not in self:
                self._keep(key, value)
        return value

    def _keep(self, key: K, value: V) -> None:
        self[key] = value
        weight = _ENTRY_WEIGHT + len(str(key))
        self._entries.append((key, weight))
        self._room -= weight
        while self._room < 0:
            oldest, weight = self._entries.popleft()
            del self[oldest]
            self._room += weight
