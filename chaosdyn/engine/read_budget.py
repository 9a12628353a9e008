"""The cap on the proxy's own reads, which cost real capacity on AWS."""

from time import monotonic


class ReadBudget:
    """Holds one second's worth. It follows real time, as the bill does."""

    def __init__(self, per_second: float | None = None) -> None:
        self.per_second = per_second
        self._balance = 0.0
        self._counted_at = float("-inf")

    def spend(self) -> bool:
        if self.per_second is None:
            return True
        now = monotonic()
        self._balance = min(self.per_second, self._balance + (now - self._counted_at) * self.per_second)
        self._counted_at = now
        if self._balance < 1:
            return False
        self._balance -= 1
        return True
