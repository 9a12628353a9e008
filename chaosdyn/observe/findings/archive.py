"""Where millions of items are in their indexes, at 32 bytes each."""

from collections import defaultdict
from decimal import Decimal

from chaosdyn.dynamo.values import Key, scalar_text

SHARDS = 16_384
_SIZE = 8


def fingerprint(table: str, index: str, key: Key) -> bytes:
    """Numbers go as text, as hash(-1) is hash(-2). Two million of these collide about once in ten million runs."""
    for part in key:
        if type(part) is Decimal:
            key = tuple(map(scalar_text, key))
            break
    return hash((table, index, key)).to_bytes(_SIZE, signed=True)


class Archive:
    """Pairs of fingerprints, packed into short byte strings that are searched in C. Dicts take six times the room."""

    def __init__(self) -> None:
        self.size = 0
        self._by_item: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._by_place: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, item: bytes, place: bytes) -> None:
        """`item` must not be here already."""
        self._by_item[hash(item) % SHARDS] += item + place
        self._by_place[hash(place) % SHARDS] += place + item
        self.size += 1

    def place_of(self, item: bytes) -> bytes | None:
        return _partner(self._by_item[hash(item) % SHARDS], item)

    def item_at(self, place: bytes) -> bytes | None:
        return _partner(self._by_place[hash(place) % SHARDS], place)

    def remove(self, item: bytes) -> None:
        if (place := self.place_of(item)) is not None:
            for shards, first, second in ((self._by_item, item, place), (self._by_place, place, item)):
                shard = shards[hash(first) % SHARDS]
                start = _find(shard, first + second)
                del shard[start : start + 2 * _SIZE]
            self.size -= 1


def _partner(shard: bytearray, first: bytes) -> bytes | None:
    if first not in shard or (start := _find(shard, first)) < 0:
        return None
    return bytes(shard[start + _SIZE : start + 2 * _SIZE])


def _find(shard: bytearray, prefix: bytes) -> int:
    """The start of the first pair that begins so, or -1."""
    start = shard.find(prefix)
    while start > 0 and start % (2 * _SIZE):
        start = shard.find(prefix, start + 1)
    return start
