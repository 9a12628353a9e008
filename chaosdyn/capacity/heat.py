"""Split for heat: where to cut a partition that stays hot, if anywhere.

Cuts are proposed from the traffic of when it grew hot, and judged by the traffic of now. That one test turns
down each case that a split can't help. A single hot item offers no cut. A sort key that only rises or only
falls has since moved to one side of every cut. A partition key that has to stay whole, for a local index or
for want of a sort key, has a single position.
"""

from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import Any

# A partition key's hash, and then the sort key if a partition may be cut inside that partition key.
type Position = tuple[Any, ...]

_MOST_SAMPLED = 512
_LEAST_RELIEF = 0.05  # the share of the traffic that a cut must take away


class Heat:
    """One spell of heat."""

    __slots__ = ("_early", "_recent", "last_hot", "since")

    def __init__(self, since: float) -> None:
        self.since = self.last_hot = since
        self._early: dict[Position, float] = {}
        self._recent: dict[Position, float] = {}

    def sample(self, position: Position, units: float) -> None:
        if len(self._recent) < _MOST_SAMPLED:
            self._recent[position] = self._recent.get(position, 0.0) + units

    def close_window(self) -> None:
        self._early, self._recent = self._early or self._recent, {}

    @property
    def can_judge(self) -> bool:
        return bool(self._early and self._recent)

    def best_cut(self) -> Position | None:
        """The first position of the upper part."""
        recent = sorted(self._recent)
        below = [0.0, *accumulate(self._recent[position] for position in recent)]

        def relief(cut: Position) -> float:
            share = below[bisect_left(recent, cut)] / below[-1]
            return min(share, 1 - share)

        cuts = [
            upper if lower[0] == upper[0] else ((lower[0] + upper[0] + 1) // 2,)
            for lower, upper in pairwise(sorted(self._early))
        ]
        best = max(cuts, key=lambda cut: (relief(cut), -len(cut)), default=None)
        return best if best is not None and relief(best) >= _LEAST_RELIEF else None
