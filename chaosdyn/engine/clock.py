"""The time that the models see."""

from time import monotonic, time


class Clock:
    """Seconds since the epoch, never going back. A manual clock moves only when it is advanced."""

    def __init__(self) -> None:
        self._offset = time() - monotonic()
        self._stopped_at: float | None = None
        self.advanced = 0.0  # apart from the large offset, where small steps would be rounded

    @property
    def manual(self) -> bool:
        return self._stopped_at is not None

    def now(self) -> float:
        return (monotonic() if self._stopped_at is None else self._stopped_at) + self._offset + self.advanced

    def set_manual(self, manual: bool) -> None:
        ticks = monotonic()
        if self._stopped_at is not None:
            self._offset -= ticks - self._stopped_at
        self._stopped_at = ticks if manual else None

    def advance(self, seconds: float) -> None:
        self.advanced += seconds
