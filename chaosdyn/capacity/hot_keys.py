"""The keys that take the most capacity, in bounded memory."""

from chaosdyn.dynamo.values import Key

KEPT = 128


class HotKeys:
    """A Misra-Gries sketch. A key's count is never too high, and at most 1/KEPT of the total too low."""

    __slots__ = ("counts",)

    def __init__(self) -> None:
        self.counts: dict[Key, float] = {}

    def add(self, key: Key, units: float) -> None:
        counts = self.counts
        counts[key] = counts.get(key, 0.0) + units
        if len(counts) > 2 * KEPT:
            median = sorted(counts.values())[KEPT]
            self.counts = {key: count - median for key, count in counts.items() if count > median}
