"""The ranges that a table or index is cut into."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from chaosdyn.capacity.bucket import Bucket, Limit
from chaosdyn.capacity.heat import Heat, Position
from chaosdyn.policy.capacity_rule import MOST_PARTITIONS, CapacitySettings

HASHES = 2**64

# A spell of heat survives a lull of up to this share of `split_after`.
_LULL = 1 / 8


class Partition:
    __slots__ = ("buckets", "heat")

    def __init__(self, limits: list[Limit], now: float) -> None:
        self.buckets = [Bucket(limit, now) for limit in limits]
        self.heat: Heat | None = None

    def cut_for_heat(self, settings: CapacitySettings, began: float, now: float) -> Position | None:
        """Closes the window that `began` then, and says where to split if it is time to."""
        load = max([bucket.close_window(now - began) for bucket in self.buckets])
        if settings.split_after is None:
            self.heat = None
        elif load >= settings.hot_at and load > 0:
            heat = self.heat = self.heat or Heat(began)
            heat.last_hot = now
            if now - heat.since >= settings.split_after and heat.can_judge:
                self.heat = None
                return heat.best_cut()
            heat.close_window()
        elif self.heat is not None and now - self.heat.last_hot > settings.split_after * _LULL:
            self.heat = None
        return None


class Partitions:
    """`members[i]` holds the positions from `starts[i]` up to the next start."""

    __slots__ = ("members", "starts")

    def __init__(self, count: int, limits: list[Limit], now: float) -> None:
        self.starts: list[Position] = [(HASHES * place // count,) for place in range(count)]
        self.members = [Partition(limits, now) for _ in range(count)]

    def at(self, position: Position) -> Partition:
        return self.members[bisect_right(self.starts, position) - 1]

    def hash_ranges(self) -> Iterator[tuple[int, int]]:
        return pairwise([*(start[0] for start in self.starts), HASHES])

    def split(self, cut: Position, now: float) -> None:
        """The two parts share what was owed."""
        if len(self.members) >= MOST_PARTITIONS:
            return
        place = bisect_right(self.starts, cut)
        lower = self.members[place - 1]
        upper = Partition([bucket.limit for bucket in lower.buckets], now)
        for old, new in zip(lower.buckets, upper.buckets, strict=True):
            balance = old.take(0.0, now)
            old.balance = new.balance = max(balance, balance / 2)
        lower.heat = None
        self.starts.insert(place, cut)
        self.members.insert(place, upper)

    def spread_over(self, count: int, now: float) -> None:
        """Halves every range that is wider than an even share among `count`."""
        while len(self.members) < MOST_PARTITIONS and (
            wide := [(low + high) // 2 for low, high in self.hash_ranges() if high - low > HASHES // count + 1]
        ):
            for middle in wide:
                self.split((middle,), now)

    def inherit_debt(self, old: "Partitions", now: float) -> None:
        for start, partition in zip(old.starts, old.members, strict=True):
            for was, bucket in zip(partition.buckets, self.at(start).buckets, strict=True):
                if (level := was.level(now)) <= 0:
                    bucket.balance = min(bucket.balance, 0.0) + level
